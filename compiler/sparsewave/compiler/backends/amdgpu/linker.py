"""Links one AMD object file into a shared object, for machines that have no lld."""

import io
import struct
from dataclasses import dataclass, replace
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

from sparsewave.compiler.ir.diagnostics import CompileError

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")

_SHARED_OBJECT, _AMDGPU, _PAGE = 3, 224, 0x1000
_PROGBITS, _SYMTAB, _STRTAB, _HASH, _DYNAMIC, _NOTE, _DYNSYM = 1, 2, 3, 5, 6, 7, 11
_WRITE, _ALLOCATE, _EXECUTE = 1, 2, 4
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE = 1, 2, 4
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
# The permissions of a segment, by the flags of its sections, in the order of the file.
_PERMISSIONS = {_ALLOCATE: 4, _ALLOCATE | _EXECUTE: 5, _ALLOCATE | _WRITE: 6}
# The relocations that are a distance: its width in bytes, and how far it is shifted down.
_DISTANCES = {4: (4, 0), 5: (8, 0), 10: (4, 0), 11: (4, 32)}


@dataclass(eq=False)
class _Section:
    name: str
    type: int
    flags: int
    data: bytearray
    alignment: int = 8
    link: "_Section | None" = None
    entry_size: int = 0
    address: int = 0
    """The section's address, which is also its offset in the file."""


def link(object_file: bytes) -> bytes:
    elf = ELFFile(io.BytesIO(object_file))
    loaded = {
        number: _copy(section)
        for number, section in enumerate(elf.iter_sections())
        if section["sh_flags"] & _ALLOCATE
    }
    table = elf.get_section_by_name(".symtab")
    exported = [s for s in table.iter_symbols() if s["st_info"]["bind"] != "STB_LOCAL"]
    for symbol in exported:
        if symbol["st_shndx"] not in loaded:
            raise CompileError(f"a kernel needs the undefined symbol '{symbol.name}'")

    names = _strings(".dynstr", _ALLOCATE, [symbol.name for symbol in exported])
    blank = bytearray(_SYMBOL.size * (1 + len(exported)))
    symbols = _Section(".dynsym", _DYNSYM, _ALLOCATE, blank, link=names, entry_size=_SYMBOL.size)
    hashes = _Section(".hash", _HASH, _ALLOCATE, _hash_table(exported), link=symbols, entry_size=4)
    dynamic = _Section(".dynamic", _DYNAMIC, _ALLOCATE | _WRITE, bytearray(96), 8, names, 16)
    sections = [*loaded.values(), symbols, hashes, names, dynamic]
    sections.sort(key=lambda section: list(_PERMISSIONS).index(section.flags))
    # ROCm's loader looks for kernels under these two names. They share the dynamic tables' data.
    sections.append(replace(names, name=".strtab", flags=0))
    sections.append(replace(symbols, name=".symtab", type=_SYMTAB, flags=0, link=sections[-1]))
    sections.append(_strings(".shstrtab", 0, [*(s.name for s in sections), ".shstrtab"]))
    _lay_out(sections)

    for at, symbol in enumerate(exported, start=1):
        home = loaded[symbol["st_shndx"]]
        old = table["sh_offset"] + _SYMBOL.size * _number_of(symbol, table)
        _, kind, visibility, _, value, size = _SYMBOL.unpack_from(object_file, old)
        place = (1 + sections.index(home), home.address + value, size)
        name = _offset_of(symbol.name, names)
        _SYMBOL.pack_into(symbols.data, at * _SYMBOL.size, name, kind, visibility, *place)
    tags = [_DT_SYMTAB, symbols.address, _DT_SYMENT, _SYMBOL.size, _DT_HASH, hashes.address]
    tags += [_DT_STRTAB, names.address, _DT_STRSZ, len(names.data)]
    struct.pack_into("<10Q", dynamic.data, 0, *tags)
    for relocations in elf.iter_sections("SHT_RELA"):
        if relocations["sh_info"] in loaded:
            _relocate(relocations, table, loaded)
    return _file(object_file[:16], elf["e_flags"], sections)


def _copy(section: Any) -> _Section:
    type = _NOTE if section["sh_type"] == "SHT_NOTE" else _PROGBITS
    flags = section["sh_flags"] & (_WRITE | _ALLOCATE | _EXECUTE)
    return _Section(section.name, type, flags, bytearray(section.data()), section["sh_addralign"])


def _number_of(symbol: Any, table: Any) -> int:
    return [other.name for other in table.iter_symbols()].index(symbol.name)


def _strings(name: str, flags: int, strings: list[str]) -> _Section:
    return _Section(name, _STRTAB, flags, bytearray("\0".join(["", *strings, ""]).encode()), 1)


def _offset_of(string: str, table: _Section) -> int:
    return table.data.index(f"\0{string}\0".encode()) + 1


def _hash_table(exported: list[Any]) -> bytearray:
    count = 1 + len(exported)
    buckets, chains = [0] * count, [0] * count
    for number, symbol in enumerate(exported, start=1):
        bucket = ELFHashTable.elf_hash(symbol.name) % count
        chains[number], buckets[bucket] = buckets[bucket], number
    return bytearray(struct.pack(f"<{2 + 2 * count}I", count, count, *buckets, *chains))


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % max(alignment, 1)


def _lay_out(sections: list[_Section]) -> None:
    """Gives each section its address, and starts a page wherever the permissions change."""
    end, flags = _HEADER.size + _SEGMENT.size * (len(_PERMISSIONS) + 2), _ALLOCATE
    for section in sections:
        starts_page = section.flags not in (flags, 0)
        section.address = _aligned(end, _PAGE if starts_page else section.alignment)
        end, flags = section.address + len(section.data), section.flags


def _relocate(relocations: Any, table: Any, loaded: dict[int, _Section]) -> None:
    patched = loaded[relocations["sh_info"]]
    for relocation in relocations.iter_relocations():
        symbol = table.get_symbol(relocation["r_info_sym"])
        if relocation["r_info_type"] not in _DISTANCES:
            raise CompileError(
                f"the built-in linker cannot resolve the reference to '{symbol.name}' "
                f"(relocation type {relocation['r_info_type']}); install a recent ld.lld"
            )
        size, shift = _DISTANCES[relocation["r_info_type"]]
        at = relocation["r_offset"]
        target = loaded[symbol["st_shndx"]].address + symbol["st_value"] + relocation["r_addend"]
        distance = (target - (patched.address + at)) >> shift
        patched.data[at : at + size] = (distance % 256**size).to_bytes(size, "little")


def _segments(sections: list[_Section]) -> list[bytes]:
    def segment(type: int, members: list[_Section], alignment: int) -> bytes:
        covers_header = type == _PT_LOAD and members[0].flags == _ALLOCATE
        start = 0 if covers_header else members[0].address
        size = members[-1].address + len(members[-1].data) - start
        permissions = _PERMISSIONS[members[0].flags]
        return _SEGMENT.pack(type, permissions, start, start, start, size, size, alignment)

    groups = [(_PT_LOAD, [s for s in sections if s.flags == f], _PAGE) for f in _PERMISSIONS]
    groups.append((_PT_DYNAMIC, [s for s in sections if s.type == _DYNAMIC], 8))
    groups.append((_PT_NOTE, [s for s in sections if s.type == _NOTE], 4))
    return [segment(type, members, alignment) for type, members, alignment in groups if members]


def _file(identification: bytes, flags: int, sections: list[_Section]) -> bytes:
    names, segments = sections[-1], _segments(sections)
    table = _aligned(names.address + len(names.data), 8)
    image = bytearray(table + _SECTION.size)
    for section in sections:
        image[section.address : section.address + len(section.data)] = section.data
        image += _SECTION.pack(
            _offset_of(section.name, names),
            section.type,
            section.flags,
            section.address if section.flags else 0,
            section.address,
            len(section.data),
            1 + sections.index(section.link) if section.link else 0,
            section.type in (_SYMTAB, _DYNSYM),  # The first symbol that is not local.
            section.alignment,
            section.entry_size,
        )
    kind = (identification, _SHARED_OBJECT, _AMDGPU, 1)
    places = (0, _HEADER.size, table)
    sizes = (_HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, 1 + len(sections))
    head = _HEADER.pack(*kind, *places, flags, *sizes, len(sections)) + b"".join(segments)
    return head + bytes(image[len(head) :])
