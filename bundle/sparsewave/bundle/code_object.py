"""Reads a linked AMD code object: its target, its kernels' metadata, and its loadable image."""

import functools
import io
import struct
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.kernel import Resources

_METADATA_NOTE = 32
_HSA_ABI = 64
_LARGEST_IMAGE = 1 << 30
_DESCRIPTOR = struct.Struct("<III4xq20xIIIHH4x")

_T = TypeVar("_T")


@dataclass(frozen=True)
class KernelArgument:
    offset: int
    size: int
    kind: str
    """`global_buffer`, `by_value`, `hidden_block_count_x`, ..."""
    address_space: str | None
    """`global`, `generic`, ... for a pointer."""

    @property
    def hidden(self) -> bool:
        """Returns whether the launcher, not the caller, supplies this argument."""
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class Descriptor:
    """The 64 bytes from which the hardware starts a kernel, field by field."""

    lds_bytes: int
    scratch_bytes: int
    kernarg_size: int
    entry_offset: int
    """The bytes from the descriptor to the first instruction."""
    rsrc3: int
    rsrc1: int
    rsrc2: int
    code_properties: int
    kernarg_preload: int


@dataclass(frozen=True)
class KernelInfo:
    symbol: str
    """The kernel's name, without the `.kd` of its descriptor."""
    arguments: tuple[KernelArgument, ...]
    kernarg_size: int
    max_flat_workgroup_size: int
    wave_size: int
    resources: Resources
    spilled_registers: int
    spilled_scalar_registers: int
    descriptor: Descriptor
    entry: int
    """Where in the image its first instruction is."""


@dataclass(frozen=True)
class CodeObject:
    target: str
    """The target ID, like `amdgcn-amd-amdhsa--gfx90a:xnack-`. An `unknown` part is left empty."""
    version: int
    kernels: Mapping[str, KernelInfo]
    symbols: Mapping[str, int]
    """Where in the image each defined symbol is."""
    undefined_symbols: tuple[str, ...]
    has_hash_table: bool
    """Whether it has `DT_HASH`, through which some loaders find symbols."""
    image: bytes = field(repr=False)
    """The loadable segments, each at its address."""

    @property
    def chip(self) -> str:
        return self.target.partition("--")[2].partition(":")[0]

    def kernel(self, symbol: str) -> KernelInfo:
        if symbol not in self.kernels:
            present = ", ".join(self.kernels) or "none"
            raise InputError(f"the code object has no kernel '{symbol}'; its kernels: {present}")
        return self.kernels[symbol]


@functools.lru_cache(256)
def read_code_object(code: bytes) -> CodeObject:
    """Raises `InputError` for anything but a whole, linked HSA code object."""
    # Imported late: a machine that runs only PTX need not have it.
    from elftools.elf.elffile import ELFFile

    if not code.startswith(b"\x7fELF"):
        raise InputError("not a code object: it does not start as an ELF file does")
    try:
        return _read(ELFFile(io.BytesIO(code)), code)
    except InputError:
        raise
    except Exception as error:  # On damaged bytes the two parsers raise errors of every kind.
        raise _malformed(str(error) or type(error).__name__) from error


def _malformed(reason: str) -> InputError:
    return InputError(f"the code object is malformed or truncated: {reason}")


def _read(elf: Any, code: bytes) -> CodeObject:
    if elf["e_machine"] != "EM_AMDGPU" or code[7] != _HSA_ABI:
        raise InputError("not a code object: the ELF file is not for an AMD GPU under HSA")
    if elf["e_type"] != "ET_DYN":
        raise InputError("the code object is not linked")
    if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > len(code):
        raise _malformed("its section table ends past the end of the file")
    image = _image(elf, code)
    sections = defaultdict(list)
    for section in elf.iter_sections():  # Each walk would parse all of their headers again.
        sections[section["sh_type"]].append(section)
    symbols, undefined = _symbols(sections["SHT_SYMTAB"] + sections["SHT_DYNSYM"])
    metadata = _metadata(sections["SHT_NOTE"])
    kernels = [_kernel(entry, symbols, image) for entry in _get(metadata, "amdhsa.kernels", list)]
    tags = {tag.entry.d_tag for part in sections["SHT_DYNAMIC"] for tag in part.iter_tags()}
    return CodeObject(
        target=_get(metadata, "amdhsa.target", str).replace("-unknown-", "--"),
        version=elf["e_ident"]["EI_ABIVERSION"] + 2,
        kernels={kernel.symbol: kernel for kernel in kernels},
        symbols=symbols,
        undefined_symbols=undefined,
        has_hash_table="DT_HASH" in tags,
        image=image,
    )


def _image(elf: Any, code: bytes) -> bytes:
    segments = [segment.header for segment in elf.iter_segments("PT_LOAD")]
    size = max((segment.p_vaddr + segment.p_memsz for segment in segments), default=0)
    if size > _LARGEST_IMAGE:
        raise _malformed(f"its segments claim {size} bytes")
    image = bytearray(size)
    for segment in segments:
        start, length = segment.p_offset, segment.p_filesz
        if start + length > len(code) or length > segment.p_memsz:
            raise _malformed("a segment ends past the end of the file")
        image[segment.p_vaddr : segment.p_vaddr + length] = code[start : start + length]
    return bytes(image)


def _symbols(tables: list[Any]) -> tuple[dict[str, int], tuple[str, ...]]:
    defined, undefined = {}, set()
    for table in tables:
        for symbol in table.iter_symbols():
            if symbol["st_shndx"] != "SHN_UNDEF":
                defined[symbol.name] = symbol["st_value"]
            elif symbol.name:
                undefined.add(symbol.name)
    return defined, tuple(sorted(undefined))


def _metadata(sections: list[Any]) -> Any:
    import msgpack

    for section in sections:
        for note in section.iter_notes():
            if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE:
                return msgpack.unpackb(note["n_descdata"])
    raise _malformed("it has no metadata note")


def _get(entry: Any, key: str, kind: type[_T], default: _T | None = None) -> _T:
    value = entry.get(key, default)
    if not isinstance(value, kind):
        raise _malformed(f"its metadata has no {kind.__name__} '{key}'")
    return value


def _kernel(entry: Any, symbols: Mapping[str, int], image: bytes) -> KernelInfo:
    name = _get(entry, ".symbol", str)
    if name not in symbols:
        raise _malformed(f"it does not define the kernel descriptor '{name}'")
    descriptor = Descriptor(*_DESCRIPTOR.unpack_from(image, symbols[name]))
    return KernelInfo(
        symbol=name.removesuffix(".kd"),
        arguments=tuple(map(_argument, _get(entry, ".args", list, []))),
        kernarg_size=_get(entry, ".kernarg_segment_size", int),
        max_flat_workgroup_size=_get(entry, ".max_flat_workgroup_size", int),
        wave_size=_get(entry, ".wavefront_size", int),
        resources=Resources(
            registers=_get(entry, ".vgpr_count", int),
            scalar_registers=_get(entry, ".sgpr_count", int),
            lds_bytes=_get(entry, ".group_segment_fixed_size", int),
            scratch_bytes=_get(entry, ".private_segment_fixed_size", int),
        ),
        spilled_registers=_get(entry, ".vgpr_spill_count", int, 0),
        spilled_scalar_registers=_get(entry, ".sgpr_spill_count", int, 0),
        descriptor=descriptor,
        entry=symbols[name] + descriptor.entry_offset,
    )


def _argument(entry: Any) -> KernelArgument:
    return KernelArgument(
        offset=_get(entry, ".offset", int),
        size=_get(entry, ".size", int),
        kind=_get(entry, ".value_kind", str),
        address_space=_get(entry, ".address_space", str, "") or None,
    )
