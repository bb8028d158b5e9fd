"""The differential fuzzer's long mode. docs/internals/correctness.md has the commands."""

import argparse
import itertools
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from sparsewave.bundle.pack import encode_pack
from tests.fuzz import running
from tests.fuzz.recipes import Recipe

_BATCH = 10
"""Hypothesis spends a longer run on variations of its first examples."""
_REPORT_EVERY = 50


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", type=int, default=2000, help="each is at least one kernel")
    parser.add_argument("--cases", type=int, default=10, help="for each recipe")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chip", action="append", help="default: every chip of the emulator")
    parser.add_argument("--only", help="one operation, such as spmm, or 'planned'")
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="write, and run nothing")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="exported or failed cases")
    parser.add_argument("--device", default="emulator", help="or hip, or cuda")
    flags = parser.parse_args(argv)
    if flags.replay:
        recipes = map(Recipe.from_json, flags.replay.read_text().splitlines())
    else:
        drawn = _drawn(flags.seed, flags.chip, flags.cases, flags.only)
        recipes = itertools.islice(drawn, flags.recipes)
    return _export(list(recipes), flags.export) if flags.export else _run(recipes, flags.device)


def _drawn(seed, chips, cases, only):
    """Recipes without end, no two of which compile alike."""
    # Late: a machine that replays cases needs neither Hypothesis nor MLIR.
    import hypothesis

    from tests.fuzz import strategies
    from tests.fuzz.settings import seeded

    families = strategies.families().filter(
        lambda family: only in (None, family[0], "planned" if family[1] else None)
    )
    chips, seen, batch = chips or strategies.EMULATED_CHIPS, set(), []

    @hypothesis.settings(seeded(_BATCH), phases=[hypothesis.Phase.generate])
    @hypothesis.given(families.flatmap(lambda family: strategies.recipes(family, chips, cases)))
    def collect(recipe):
        first = replace(recipe.samples[0], runs=[], seed=0, cohorts=1)
        key = replace(recipe, samples=(first,) if recipe.planned else ()).to_json()
        if key not in seen:
            seen.add(key)
            batch.append(recipe)

    for number in itertools.count():
        hypothesis.seed(f"{seed}.{number}")(collect)()
        yield from batch
        batch.clear()


def _export(recipes, folder):
    requests = dict.fromkeys(r for recipe in recipes for r in running.requests_of(recipe))
    folder.mkdir(parents=True, exist_ok=True)
    programs = {request: running.compile_drawn(request) for request in requests}
    (folder / "kernels.pack").write_bytes(encode_pack(programs))
    (folder / "cases.jsonl").write_text("".join(f"{recipe.to_json()}\n" for recipe in recipes))
    return 0


def _run(recipes, device):
    """Each failure goes to standard output as a line that `--replay` takes."""
    start, kernels, cases, failures = time.process_time(), set(), Counter(), 0

    def compile(request):
        program = running.compile_drawn(request)
        kernels.update(hash(kernel.code) for kernel in program.kernels)
        return program

    def report():
        print(
            f"{cases.total():,} cases, {len(kernels):,} different kernels compiled, "
            f"{failures:,} failures, {time.process_time() - start:.0f} s of CPU",
            file=sys.stderr,
        )

    for number, recipe in enumerate(recipes, start=1):
        source = running.kernel_source(compile)
        for sample in recipe.samples:
            cases[f"{'planned ' * recipe.planned}{recipe.operation}"] += 1
            try:
                running.check(recipe, sample, source, device)
            except Exception as error:  # noqa: BLE001 - any of them is a finding
                failures += 1
                print(replace(recipe, samples=(sample,)).to_json(), flush=True)
                print(f"failure {failures}: {type(error).__name__}: {error}", file=sys.stderr)
                break
        if number % _REPORT_EVERY == 0:
            report()
    print(*(f"{name}: {count:,}" for name, count in cases.most_common()), sep="; ", file=sys.stderr)
    report()
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
