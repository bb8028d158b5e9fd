"""Loads, stores and atomics. Each takes effect at once: there are no caches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sparsewave.runtime.emulator.code.syntax import (
    HALVES,
    InstructionOperand,
    OperandKind,
    RegisterField,
)
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa import addressing, floating
from sparsewave.runtime.emulator.isa.addressing import Locator, lane_reader
from sparsewave.runtime.emulator.isa.alu import Function
from sparsewave.runtime.emulator.isa.decoder import Builder, Decoder
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, U64, Type, insert, reader
from sparsewave.runtime.emulator.memory.storage import AccessKind, Array, Piece
from sparsewave.runtime.emulator.waves import Operation, Waves

_CACHE_POLICY = ("glc", "slc", "dlc", "sc0", "sc1", "nt", "th", "scope")


def _gather(pieces: list[Piece], size: int) -> Array:
    loaded = [piece.storage.load(piece.offsets, size) for piece in pieces]
    if len(pieces) == 1:
        return loaded[0]
    items = np.empty(sum(map(len, loaded)), loaded[0].dtype)
    for piece, part in zip(pieces, loaded, strict=True):
        items[piece.chosen] = part
    return items


def _words(items: Array, dtype: Type) -> Array:
    """Loaded items as one row of words a register."""
    if dtype.itemsize < 4:
        return items.view(dtype).astype(U32)[None]
    return items.view(U32).reshape(len(items), -1).T


def _write_rows(waves: Waves, first: int, rows: Array) -> None:
    for register, row in enumerate(rows, first):
        waves.flat[register][waves.active.lanes] = row


def _loader(
    result: InstructionOperand, locators: list[Locator], dtype: Type, half: RegisterField | None
) -> Operation:
    size = dtype.itemsize

    def run(waves: Waves) -> None:
        if not waves.active.count:
            return
        parts = [_words(_gather(at(waves, size, AccessKind.READ), size), dtype) for at in locators]
        if half:
            parts = [insert(waves.flat[result.index][waves.active.lanes], parts[0], half)]
        for number, rows in enumerate(parts):
            _write_rows(waves, result.index + number * len(rows), rows)

    return run


def _storer(
    stores: list[tuple[InstructionOperand, Locator]], dtype: Type, half: RegisterField | None
) -> Operation:
    size, shift = dtype.itemsize, half.shift if half else 0

    def run(waves: Waves) -> None:
        if not waves.active.count:
            return
        for data, locate in stores:
            words = waves.flat[data.index : data.index + data.count, waves.active.lanes]
            if size < 4:
                items = (words[0] >> shift).astype(dtype)
            else:
                items = np.ascontiguousarray(words.T).view(dtype)[:, 0]
            for piece in locate(waves, size, AccessKind.WRITE):
                piece.storage.store(piece.offsets, items[piece.chosen])

    return run


def _load(dtype: Type, half: RegisterField | None, decoder: Decoder) -> Operation:
    decoder.ignore(*_CACHE_POLICY)
    addressed = addressing.decode(decoder, returns=True)
    return _loader(decoder.operands[0], [addressed.locate], dtype, half)


def _store(dtype: Type, half: RegisterField | None, decoder: Decoder) -> Operation:
    decoder.ignore(*_CACHE_POLICY)
    addressed = addressing.decode(decoder, returns=False)
    (data,) = addressed.data
    return _storer([(data, addressed.locate)], dtype, half)


def _two_places(decoder: Decoder, address: InstructionOperand, stride: int) -> list[Locator]:
    return [addressing.lds(address, stride * decoder.number(f"offset{at}")) for at in range(2)]


def _load_two(dtype: Type, stride: int, decoder: Decoder) -> Operation:
    result, address = decoder.operands
    return _loader(result, _two_places(decoder, address, stride), dtype, None)


def _store_two(dtype: Type, stride: int, decoder: Decoder) -> Operation:
    address, *data = decoder.operands
    return _storer(list(zip(data, _two_places(decoder, address, stride), strict=True)), dtype, None)


def _scalar_load(dtype: Type, decoder: Decoder) -> Operation:
    decoder.ignore(*_CACHE_POLICY)
    result, base, extra = decoder.operands
    offset, size = decoder.number("offset"), dtype.itemsize
    if extra.kind is OperandKind.CONSTANT:
        offset, extra = offset + int(extra.value), InstructionOperand(OperandKind.NOTHING)
    read_base, read_extra = reader(base, TYPES["i64"]), reader(extra, U32)
    aligned = -min(size, 4)  # The hardware drops the address's low bits.

    def run(waves: Waves) -> None:
        addresses = (read_base(waves) + read_extra(waves) + offset)[:, 0] & aligned
        items = _gather(waves.batch.memory.resolve(addresses, size, AccessKind.READ), size)
        waves.scalar[:, result.index : result.index + result.count] = _words(items, dtype).T

    return run


def _atomic(dtype: Type, combine: Function | None, decoder: Decoder) -> Operation:
    """Without `combine`, a compare-and-swap."""
    if decoder.opcode.startswith("ds_"):
        returns = "_rtn_" in decoder.opcode
    else:
        returns = len(decoder.operands) == (3 if decoder.opcode.startswith("flat_") else 4)
    decoder.ignore(*_CACHE_POLICY)
    addressed = addressing.decode(decoder, returns=returns)
    data, size = addressed.data, dtype.itemsize
    if combine is None and len(data) == 1:
        count = size // 4
        data = [replace(data[0], index=data[0].index + at, count=count) for at in (0, count)]
    elif decoder.opcode.startswith("ds_cmpst_"):  # Before RDNA 3, the expected value came first.
        data = data[::-1]
    readers = [lane_reader(operand) for operand in data]

    def run(waves: Waves) -> None:
        if not waves.active.count:
            return
        operands = [read(waves).view(dtype) for read in readers]
        found = np.empty_like(operands[0])
        for storage, offsets, chosen in addressed.locate(waves, size, AccessKind.ATOMIC):
            if (offsets % size).any():
                raise EmulationError(f"an atomic update of {size} bytes is misaligned")
            first, *expected = (operand[chosen] for operand in operands)
            if combine:
                found[chosen] = storage.update(offsets, combine, first)
            else:
                found[chosen] = storage.compare_and_swap(offsets, first, *expected)
        if addressed.result:
            _write_rows(waves, addressed.result.index, _words(found, dtype))

    return run


def _add_pairs(element: str) -> Function:
    return lambda old, new: (old.view(element) + new.view(element)).view(U32)


def _atomics() -> Iterator[tuple[str, str, Type, Function | None]]:
    """Each atomic's name, the name of its type, the type, and how it combines old and new."""
    for size, bits in ((32, U32), (64, U64)):
        updates: dict[tuple[str, str], Function | None] = {
            ("add", "uf"): np.add,
            ("sub", "u"): np.subtract,
            ("min", "iu"): np.minimum,
            ("max", "iu"): np.maximum,
            ("min", "f"): floating.minimum,
            ("max", "f"): floating.maximum,
            ("inc", "u"): lambda old, limit: np.where(old >= limit, 0, old + 1),
            ("dec", "u"): lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
            ("and", "b"): np.bitwise_and,
            ("or", "b"): np.bitwise_or,
            ("xor", "b"): np.bitwise_xor,
            ("swap", "b"): lambda old, new: new,
            ("cmpswap", "b"): None,
        }
        for (name, kinds), combine in updates.items():
            for kind in kinds:
                yield name, f"{kind}{size}", TYPES.get(f"{kind}{size}", bits), combine
    yield "pk_add", "f16", U32, _add_pairs("float16")
    yield "pk_add", "bf16", U32, _add_pairs("bfloat16")


_SIZES = {name: TYPES[name] for name in ("u8", "i8", "u16", "i16")} | {
    "b8": TYPES["u8"],
    "b16": TYPES["u16"],
    **{f"b{8 * size}": np.dtype(f"V{size}") for size in (4, 8, 12, 16, 32, 64)},
}
_LDS_NAMES = {"swap": ("storexchg",), "cmpswap": ("cmpst", "cmpstore")}


def _builders() -> Iterator[tuple[str, Builder]]:
    for name, dtype in _SIZES.items():
        yield f"s_load_{name}", partial(_scalar_load, dtype)
        for form, half in (("", None), ("_d16", HALVES[0]), ("_d16_hi", HALVES[1])):
            for verb, build in (("load", _load), ("store", _store)):
                yield f"ds_{verb}_{name}{form}", partial(build, dtype, half)
                for family in ("global", "flat", "scratch", "buffer"):
                    yield f"{family}_{verb}{form}_{name}", partial(build, dtype, half)
    for name in ("b32", "b64"):
        dtype = _SIZES[name]
        for form, stride in (("", dtype.itemsize), ("_stride64", 64 * dtype.itemsize)):
            yield f"ds_load_2addr{form}_{name}", partial(_load_two, dtype, stride)
            yield f"ds_store_2addr{form}_{name}", partial(_store_two, dtype, stride)
    for name, suffix, dtype, combine in _atomics():
        prefixes = [f"{family}_atomic_{name}" for family in ("global", "flat")]
        prefixes += [f"ds_{n}{rtn}" for n in _LDS_NAMES.get(name, (name,)) for rtn in ("", "_rtn")]
        for prefix in prefixes:
            yield f"{prefix}_{suffix}", partial(_atomic, dtype, combine)


BUILDERS = dict(_builders())
