"""Checks a manifest against its code objects.

It reads only what no code object can tell, such as shapes and mappings. From that and the code it
works out the one manifest that is right, and compares.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from sparsewave.bundle.chips import CHIPS, MAX_BLOCK_SIZE, Vendor
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.manifest import writer
from sparsewave.bundle.manifest.applications import (
    APPLICATIONS,
    AUTO,
    COLUMNS,
    COMPUTE,
    NONZEROS,
    OFFSETS,
    ROWS,
    SPMM,
    SQUARE,
    Application,
    Buffer,
    Stage,
    of_computation,
)
from sparsewave.bundle.manifest.contents import (
    DTYPES,
    INDEX_DTYPES,
    TILED_MAPPING,
    TRIPLE,
    VALUE_DTYPES,
    BundledKernel,
    Contents,
    Signature,
)
from sparsewave.bundle.manifest.fields import BundleError, JsonField, quoted

ReadFile = Callable[[str], bytes]
"""Gives the file at a path within the bundle, or raises a `BundleError` that says why not."""

_PATH = re.compile(r"[\w.+-]+(/[\w.+-]+)*", re.ASCII)
_BUFFER_NAME = re.compile(r"rowOffsets|columnIndices|values?|query|key|(arg|output)\d*", re.ASCII)
_MATRIX_DIMENSIONS = {"rowOffsets": OFFSETS, "columnIndices": NONZEROS, "values": NONZEROS}
_CODE_OBJECT_VERSIONS = (5, 6)
MAX_WORK_ITEMS = 2**32 - 1


def verify(read: ReadFile) -> Contents:
    """Raises `BundleError` for the first field that is wrong."""
    try:
        text = read(writer.MANIFEST)
    except BundleError as error:
        raise BundleError(f"{writer.MANIFEST} {error}") from None
    manifest = JsonField.parse(text)
    if (version := manifest["manifest_version"]).of(int) != writer.VERSION:
        version.refuse(f"is {version.value}, but this SparseWave reads version {writer.VERSION}")
    entries = manifest["kernels"].by_name()
    is_general = entries.keys() == {COMPUTE}
    application = (
        _computation(entries[COMPUTE], manifest["sparsewave"])
        if is_general
        else _application(manifest["kernels"], entries)
    )
    is_described = "sparsewave" in manifest.value or application is not SPMM
    if is_described:
        signature = _signature(application, manifest["sparsewave"])
    else:
        rows = entries[SPMM.name]["sparsewave"]["fixed_output_rows"].count(minimum=1)
        signature = Signature(SPMM, "i32", "f32", {ROWS: rows})

    kernels = [_kernel(signature, stage, entries[stage.name], read) for stage in application.stages]
    for kernel in kernels:
        _check_target(manifest["target"], kernel)
    contents = Contents(signature, tuple(kernels))
    expected = writer.describe(contents)
    if not is_described:
        del expected["sparsewave"]
    manifest.expect(expected)
    if b"\\" in text:
        manifest.refuse("has a backslash escape, which lrrt cannot read")
    return contents


def _application(listed: JsonField, entries: Mapping[str, JsonField]) -> Application:
    """Returns the application that these kernels make up."""

    def names(application: Application) -> list[str]:
        return [stage.name for stage in application.stages]

    if not entries:
        listed.refuse("is empty")
    application = max(APPLICATIONS, key=lambda known: len(entries.keys() & names(known)))
    if entries.keys().isdisjoint(names(application)):
        next(iter(entries.values()))["name"].refuse("names no kernel that SparseWave bundles")
    for entry in entries.values():
        entry["name"].one_of(names(application))
    _require(listed, entries, names(application))
    return application


def _computation(entry: JsonField, described: JsonField) -> Application:
    """Returns the application that a `compute` kernel's arguments and their buffers describe."""
    listed, names = described["buffers"].by_name(), entry["args"].by_name()
    _require(described["buffers"], listed, names)
    _require(entry["args"], names, ("rowOffsets", "columnIndices", "output"))
    elements, buffers = {dtype: element for element, dtype in DTYPES.items()}, {}
    for name, argument in names.items():
        if not _BUFFER_NAME.fullmatch(name):
            argument["name"].refuse("names no buffer that SparseWave bundles")
        tensor, dimensions = listed[name]["tensor"], list[str | int]()
        for axis, extent in enumerate(tensor["shape"].items()):
            if axis == 0 and name in _MATRIX_DIMENSIONS:
                dimensions.append(_MATRIX_DIMENSIONS[name])
            elif axis == 0 and extent.value is None:
                [dynamic, *_] = *tensor["dynamic_dimensions"].items(), tensor
                dimensions.append(dynamic["name"].one_of((ROWS, COLUMNS, SQUARE, NONZEROS)))
            else:
                dimensions.append(extent.count())
        if not dimensions and name in _MATRIX_DIMENSIONS:
            tensor["shape"].refuse("is empty")
        kind = listed[name]["kind"].one_of(
            ("output", "inout") if name.startswith("output") else ("input",)
        )
        buffers[name] = Buffer(
            kind, tuple(dimensions), element=elements[tensor["dtype"].one_of(elements)]
        )
    return of_computation(buffers)


def _require(listed: JsonField, entries: Collection[str], names: Collection[str]) -> None:
    for name in names:
        if name not in entries:
            listed.refuse(f"lacks {quoted(name)}")


def _signature(application: Application, described: JsonField) -> Signature:
    buffers = described["buffers"].by_name()
    _require(described["buffers"], buffers, application.buffers)
    output = application.buffers["output"].dimensions
    may_vary = () if application.is_attention else (ROWS, COLUMNS)
    sizes = {
        name: size.count(minimum=int(name in (ROWS, *output)))
        for name in application.specialization
        if (size := described["specialization"][name]).value is not None or name not in may_vary
    }
    for length in buffers["columnIndices"]["tensor"]["shape"].items()[:1]:
        if length.value is not None:
            sizes[NONZEROS] = length.count()

    def element(buffer: str, dtypes: Mapping[str, str]) -> str:
        elements = {dtype: element for element, dtype in dtypes.items()}
        return elements[buffers[buffer]["tensor"]["dtype"].one_of(elements)]

    index = element("rowOffsets", INDEX_DTYPES)
    value = element("output", DTYPES if application.name == COMPUTE else VALUE_DTYPES)
    return Signature(application, index, value, sizes)


def _kernel(signature: Signature, stage: Stage, entry: JsonField, read: ReadFile) -> BundledKernel:
    details, file, symbol = entry["sparsewave"], entry["code_object"], entry["symbol"]
    code = _code(file, read)
    if details["hsaco_sha256"].of(str) != writer.sha256(code):
        changed = f"{file.path}, {quoted(file.value)}, is changed or truncated"
        details["hsaco_sha256"].refuse(f"does not match: {changed}")
    if objection := writer.symbol_objection(symbol.of(str)):
        symbol.refuse(f"cannot be {quoted(symbol.value)}: {objection}")
    mapping = details["mapping"].one_of(stage.mappings)
    tile_size = 1 if signature.application.is_attention else details["tile_size"].count(minimum=1)
    kernel = BundledKernel(signature, stage, mapping, tile_size, symbol.value, file.value, code)
    if mapping == AUTO:
        height, panels = (details[key].count(minimum=1) for key in ("rows_per_block", "panels"))
        kernel = replace(kernel, rows_per_block=height, panels=panels)
    if ROWS not in signature.sizes and (mapping != AUTO or kernel.rows_per_block != 1):
        details["mapping"].refuse("must be auto, with one row to a block, since the rows vary")
    try:
        symbols = kernel.code_object.kernels
    except InputError as error:
        file.refuse(f"cannot be loaded: {error}")
    if not symbols:
        file.refuse("holds no kernel")
    symbol.one_of(symbols)
    _check_code_object(file, kernel)
    _check_launch(entry, kernel)
    return kernel


def _code(file: JsonField, read: ReadFile) -> bytes:
    path = file.of(str)
    if not _PATH.fullmatch(path) or ".." in path or path in writer.LRRT_KEYS:
        file.must_be("a plain relative path that stays in the folder")
    try:
        return read(path)
    except BundleError as error:
        raise BundleError(f"{file.path}, {quoted(path)}, {error}") from None


def _check_code_object(file: JsonField, kernel: BundledKernel) -> None:
    """Checks that a code object meets the demands of lrrt's loader and launchers."""
    code_object, arguments = kernel.code_object, kernel.info.arguments
    if code_object.version not in _CODE_OBJECT_VERSIONS:
        file.refuse(f"has code object version {code_object.version}, but lrrt loads 5 and 6")
    if not code_object.has_hash_table:
        file.refuse("has no DT_HASH, through which lrrt finds symbols")
    if code_object.undefined_symbols:
        file.refuse(f"needs the undefined symbol {quoted(code_object.undefined_symbols[0])}")
    pointer = ("global_buffer", "global", writer.POINTER_SIZE)
    for at, argument in enumerate(arguments):
        is_in_place = argument.offset == at * writer.POINTER_SIZE
        if (argument.kind, argument.address_space, argument.size) != pointer or not is_in_place:
            found = f"{quoted(argument.kind)} at offset {argument.offset}"
            file.refuse(f"takes {found}, but a bundle passes a row of global pointers alone")
    if len(arguments) != (count := len(kernel.stage.arguments)):
        file.refuse(f"takes {len(arguments)} arguments, but {kernel.stage.name} has {count}")
    if (size := kernel.info.kernarg_size) != count * writer.POINTER_SIZE:
        file.refuse(f"has a kernarg segment of {size} bytes for its {count} pointers")
    if not 1 <= kernel.block_size <= MAX_BLOCK_SIZE or kernel.info.wave_size not in (32, 64):
        file.refuse(f"has blocks of {kernel.block_size} and waves of {kernel.info.wave_size}")


def _check_launch(entry: JsonField, kernel: BundledKernel) -> None:
    if kernel.block_size % kernel.group_size:
        waves = f"whole waves of {kernel.group_size}, but the block is {kernel.block_size}"
        entry["sparsewave"]["mapping"].refuse(f"needs {waves}")
    if (work_items := kernel.grid.work_items(kernel.n or 1)) > MAX_WORK_ITEMS:
        remedy = "a larger tile" if kernel.mapping == TILED_MAPPING else "fewer rows a bundle"
        entry["grid"].refuse(
            f"comes to {work_items:,} work-items, but a launch takes {MAX_WORK_ITEMS:,}; "
            f"use {remedy}"
        )


def _check_target(target: JsonField, kernel: BundledKernel) -> None:
    chip = target.one_of([name for name, chip in CHIPS.items() if chip.vendor is Vendor.AMD])
    built_for = kernel.code_object.target
    if built_for.partition(":")[0] != f"{TRIPLE}--{chip}":
        target.refuse(f"is {quoted(chip)}, but {kernel.path} is for {quoted(built_for)}")
