"""Draws recipes: operations, schedules, types and targets, with structures that sit on edges."""

from dataclasses import replace
from random import Random

from hypothesis import assume
from hypothesis import strategies as st

from sparsewave.bundle.chips import CHIPS, MAX_BLOCK_SIZE, Target
from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler.codegen.options import SPMM_GROUPS, SPMV_GROUPS
from sparsewave.compiler.ir.bindings import TOOLCHAIN
from sparsewave.runtime.formats.planner import MAPPINGS
from tests.fuzz import bodies, dialect_cases, planned_cases
from tests.fuzz.recipes import Recipe, Sample
from tests.fuzz.running import SPACES

EMULATED_CHIPS = [
    name for name, chip in CHIPS.items() if chip.is_emulated and TOOLCHAIN.knows(chip)
]
FAMILIES = [
    *((operation, False) for operation in dialect_cases.TRIALS),
    *((operation, True) for operation in planned_cases.OPERATIONS),
]
"""Each is an operation, and whether it is planned."""
WEIGHTS = {("spmv", False): 5, ("spmm", False): 3, ("spmv", True): 3}

_BLOCK_SIZE_OPTIONS = {
    "spmv": "spmv-block-size",
    "coo_spmv": "spmv-block-size",
    "spmm": "spmm-block-size",
    "bsr_spmm": "spmm-block-size",
    "attention": "spmm-block-size",
    "sddmm": "sddmm-block-size",
    "csr_row_reduce": "row-reduction-block-size",
    "csr_rowwise_map": "rowwise-map-block-size",
    "csr_elementwise": "elementwise-block-size",
    "position_reduce": "position-block-size",
}
_ATTRIBUTES = {
    "bsr_spmm": {"blockSize": st.sampled_from([1, 2, 3, 4, 7])},
    "csr_row_reduce": {"kind": st.sampled_from(["sum", "max"])},
    "csr_elementwise": {"kind": st.sampled_from(["add", "multiply"])},
    "position_reduce": {"kind": st.just("sum")},
}
_SIZES = [1, 0, 2, 3, 4, 5, 8, 16, 31, 32, 33, 64, 65, 100, 128, 132]
_WINDOW_SIZES = [8, 16, 24, 32, 40, 64, 72, 128]
_MAX_ENTRIES = 12_000
"""Two matrices of this many still fit 16-bit indices."""
_MAX_PRODUCTS = 60_000
_MAX_STEPS = 400
"""The emulator runs threads side by side, so its time goes with the longest loop of any one."""

formulas = st.recursive(
    st.sampled_from(["a", "b", "a", "b", 0.5, -3.0, 0.0]),
    lambda parts: st.one_of(
        st.tuples(st.sampled_from(list(bodies.BINARY)), parts, parts),
        st.tuples(st.sampled_from(list(bodies.UNARY)), parts),
        st.tuples(st.sampled_from(list(bodies.COMPARISONS)), parts, parts, parts, parts),
    ),
    max_leaves=8,
)


def families():
    return st.sampled_from([f for f in FAMILIES for _ in range(WEIGHTS.get(f, 1))])


@st.composite
def recipes(draw, family, chips, cases):
    operation, planned = family
    random = Random(draw(st.binary(min_size=8, max_size=8)))
    targets = [Target.of(chip, size) for chip in chips for size in CHIPS[chip].wave_sizes]
    is_windowed = operation in planned_cases.WINDOWED
    targets = [each for each in targets if each.matrix_unit or not is_windowed]
    assume(targets)
    target = draw(st.sampled_from(targets))
    options = {"opt-level": draw(st.sampled_from([2, 3, 1, 2, 3, 0]))}
    if is_windowed:
        index, layout = "i32", "dynamic"
    elif planned:
        index = draw(st.sampled_from(["i32", "i32", "i64"]))
        layout = draw(st.sampled_from(["dynamic", "dynamic", "misaligned"]))
    else:
        index = draw(st.sampled_from(["i32", "i64", "i16", "index"]))
        layout = draw(st.sampled_from(["dynamic", "dynamic", "strided", "static"]))
        options |= draw(_schedules(operation, target.wave_size))
        spaces = st.sampled_from(["0", "1", "#gpu.address_space<global>"])
        options[SPACES] = " ".join(draw(st.lists(spaces, min_size=1, max_size=3)))
    if options.get("spmm-mapping") == "thread-per-position" and layout == "strided":
        layout = "dynamic"  # That mapping refuses a strided output.
    attributes = st.fixed_dictionaries(_ATTRIBUTES.get(operation, {}))
    has_region = operation in ("sddmm", "csr_rowwise_map") and not planned
    recipe = Recipe(
        operation,
        planned,
        target.chip.name,
        target.wave_size,
        draw(st.sampled_from(["f16", "bf16", "f32"] if is_windowed else ["f32", *FLOATS])),
        index,
        layout,
        options,
        draw(_planner_options(operation) if planned else attributes),
        draw(formulas) if has_region else None,
    )
    return replace(recipe, samples=_samples(recipe, cases, random))


def _planner_options(operation):
    """The classic mappings are left out: they are drawn as operations of the dialect."""
    scales, candidates = st.sampled_from([1, 100, 10**4, 10**6]), st.sampled_from(range(36))
    if operation in planned_cases.WINDOWED:
        return st.fixed_dictionaries({"scale": scales, "candidate": candidates})
    if operation in ("merged_spmm", "rowwise_spmm"):
        return st.fixed_dictionaries({"scale": scales})
    by_rank = st.fixed_dictionaries({"scale": scales}, optional={"candidate": candidates})
    if operation != "spmv":
        return by_rank
    mappings = st.sampled_from([name for name in MAPPINGS["spmv"] if name not in SPMV_GROUPS])
    block_sizes = st.sampled_from([None, 64, 128, 192, 512, 1024])
    return by_rank | st.fixed_dictionaries({"mapping": mappings, "block_size": block_sizes})


@st.composite
def _schedules(draw, operation, wave_size):
    options, mapping = {"hardware-atomics": draw(st.booleans())}, "thread"
    chunks = st.sampled_from([1, 2, 3, 7, 32, 50])
    if operation == "spmv":
        mapping = options["spmv-mapping"] = draw(st.sampled_from(list(SPMV_GROUPS)))
        if mapping == "thread-per-position":
            options["spmv-position-chunk-size"] = draw(chunks)
            options["spmv-position-reduction"] = draw(st.sampled_from(["atomic", "segmented"]))
    elif operation == "spmm":
        mapping = options["spmm-mapping"] = draw(st.sampled_from(list(SPMM_GROUPS)))
        if mapping == "thread-per-position":
            options["spmm-position-chunk-size"] = draw(chunks)
        elif mapping == "wave-per-row-tile":
            options["spmm-tile-size"] = draw(st.sampled_from([1, 2, 3, 4, 5, 7, 8, 16, 31, 32]))
    sizes = list(range(wave_size, MAX_BLOCK_SIZE + 1, wave_size))
    sizes = [*sizes[:4], *sizes]
    if mapping.startswith("thread") and operation != "attention":
        sizes += [1, 2, 7, 31, 33, 63, 65, 100, 255, 257, 1000, 1023]
    return options | {_BLOCK_SIZE_OPTIONS[operation]: draw(st.sampled_from(sizes))}


def _samples(recipe, count, random):
    """As far as can be, they share one kernel.

    Hypothesis gives only their seed: left to itself, it makes most of a long list trivial.
    """
    samples = []
    for _ in range(count):
        order = {"seed": random.randrange(2**16), "cohorts": random.choice([1, 1, 2, 3])}
        if samples and recipe.layout == "static":
            samples.append(replace(samples[0], **order))
            continue
        sizes = _dense_sizes(recipe, samples[0] if samples else None, random)
        spare = [0, 1, 40, 400] + [70_000] * (recipe.operation == "spmv" and recipe.index != "i16")
        runs, banded = _runs(recipe, random, **sizes), random.random() < 0.3
        samples.append(Sample(runs, random.choice(spare), banded, **sizes, **order))
    return tuple(samples)


def _dense_sizes(recipe, first, random):
    if first and recipe.planned:
        return {"width": first.width, "depth": first.depth, "heads": first.heads}
    is_windowed = recipe.operation in planned_cases.WINDOWED
    width, depth = random.choices(_WINDOW_SIZES if is_windowed else _SIZES, k=2)
    heads = first.heads if first else random.choice([1, 2, 3])
    return {
        "width": width if recipe.operation.endswith(("spmm", "attention")) else 1,
        "depth": depth
        if recipe.operation.endswith(("sddmm", "attention", "position_reduce"))
        else 1,
        "heads": heads if recipe.operation.endswith("attention") else 1,
    }


def _runs(recipe, random, width, depth, heads):
    """Runs of rows whose lengths and counts lie around the sizes that the kernel works in."""
    block = recipe.options.get(_BLOCK_SIZE_OPTIONS.get(recipe.operation), 256)
    edges = {block, 2 * block, *(2**power for power in range(1, 14))}

    def near_an_edge(limit):
        edge = random.choice([1, *sorted(edge for edge in edges if edge <= limit)])
        return edge + random.randint(-1, 1)

    block_area = recipe.attributes.get("blockSize", 1) ** 2
    room = min(_MAX_ENTRIES, _MAX_PRODUCTS // (max(width, depth, 1) * heads * block_area))
    longest = _longest_row(recipe, block, depth) // block_area
    most_rows = 1100 // max(width // 4, 1) // heads
    if random.random() < 0.85:  # Small cases are quick, and reach most edges.
        room, longest, most_rows = room // 10, longest // 4, most_rows // 16
    runs = []
    for _ in range(random.choice([0, 1, 1, *range(2, 9), *range(2, 9)])):
        long = near_an_edge(min(room, longest))
        length = random.choice([0, random.randint(1, 9), long, long])
        count = random.choice([1, random.randint(2, 3), near_an_edge(most_rows)])
        if count := min(count, room // length if length else count):
            runs.append((length, count))
            room -= length * count
    return runs


def _longest_row(recipe, block, depth):
    mapping = recipe.options.get("spmv-mapping") or recipe.options.get("spmm-mapping") or ""
    if recipe.planned or recipe.operation == "position_reduce":
        return _MAX_ENTRIES
    if mapping == "block-per-row":
        return 3 * block
    if mapping.startswith("wave"):
        return _MAX_STEPS * 3
    return _MAX_STEPS // 3 // max(depth if recipe.operation == "sddmm" else depth // 8, 1)
