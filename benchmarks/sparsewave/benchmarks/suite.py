"""The matrices: the seeded families, and the real ones of a folder."""

import fnmatch
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from sparsewave.benchmarks.families import FAMILIES, Sparsity
from sparsewave.bundle.atomic_file import atomic_file
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import read_matrix
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.samples import draw

FOLDER_VARIABLE = "SPARSEWAVE_MATRICES"
GROUPS = SYNTHETIC, REAL = "synthetic", "real"

_PATTERNS_VERSION = 1
"""In the names of kept patterns. It must rise when a family changes."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class MatrixSource:
    """A matrix that is yet to be generated or read."""

    name: str
    path: Path | None = None

    @property
    def group(self) -> str:
        return SYNTHETIC if self.path is None else REAL


@dataclass(frozen=True)
class SuiteMatrix:
    name: str
    group: str
    csr: Csr

    def astype(self, dtype: DTypeLike) -> "SuiteMatrix":
        is_same = self.csr.values.dtype == dtype
        return self if is_same else replace(self, csr=_with_random_values(self.csr, dtype))


def select(wanted: Sequence[str] = (), folder: str | Path | None = None) -> list[MatrixSource]:
    """Those that match a name, a shell pattern or a group in `wanted`; all if it is empty."""
    folder = folder or os.environ.get(FOLDER_VARIABLE)
    sources = [*map(MatrixSource, FAMILIES), *(_files_in(Path(folder)) if folder else ())]

    def matches(source: MatrixSource, pattern: str) -> bool:
        return pattern == source.group or fnmatch.fnmatchcase(source.name, pattern)

    for pattern in wanted:
        if not any(matches(source, pattern) for source in sources):
            names = ", ".join(source.name for source in sources)
            hint = "" if folder else f"; --matrices or {FOLDER_VARIABLE} names a folder of more"
            raise InputError(f"no matrix matches '{pattern}'; there are {names}{hint}")
    return [s for s in sources if not wanted or any(matches(s, pattern) for pattern in wanted)]


def load(
    sources: Iterable[MatrixSource],
    dtype: DTypeLike = np.float32,
    shrink: int = 1,
    cache: str | Path | None = None,
) -> list[SuiteMatrix]:
    """With random values. Generated patterns are kept in the folder `cache`, if there is one."""

    def load_one(source: MatrixSource) -> SuiteMatrix:
        if source.path is None:
            csr = _family(source.name, shrink, cache)
        elif (csr := read_matrix(source.path)).nnz == 0:
            raise InputError(f"{source.path} has no nonzeros, so there is nothing to time")
        return SuiteMatrix(source.name, source.group, _with_random_values(csr, dtype))

    return in_parallel(load_one, sources)


def generator_of(family: str) -> np.random.Generator:
    return np.random.default_rng(list(family.encode()))


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Threads are enough, since the work is NumPy's."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(function, items))


def _with_random_values(csr: Csr, dtype: DTypeLike) -> Csr:
    return replace(csr, values=draw("values", (csr.nnz,), np.dtype(dtype)))


def _files_in(folder: Path) -> list[MatrixSource]:
    """A collection may keep its real matrices in `real`, apart from its other files."""
    folder = folder / REAL if (folder / REAL).is_dir() else folder
    paths = sorted(path for path in folder.iterdir() if ".mtx" in path.suffixes)
    if not paths:
        raise InputError(f"{folder} holds no Matrix Market file (*.mtx, *.mtx.gz, ...)")
    return [MatrixSource(path.name.rpartition(".mtx")[0], path) for path in paths]


def _family(name: str, shrink: int, cache: str | Path | None) -> Csr:
    path = Path(cache, f"{name}-{shrink}-v{_PATTERNS_VERSION}.npz") if cache else None
    if path and path.exists():
        return _kept(path)
    pattern = FAMILIES[name](generator_of(name), shrink)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as file:
            np.savez(file, offsets=pattern.offsets, columns=pattern.columns)
    return _checked(pattern)


def _kept(path: Path) -> Csr:
    try:
        with path.open("rb") as file:
            arrays: Any = np.load(file)
            return _checked(Sparsity(arrays["offsets"], arrays["columns"]))
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged; remove it, and it is generated again") from None


def _checked(pattern: Sparsity) -> Csr:
    size = len(pattern.offsets) - 1
    return Csr.from_arrays(*pattern, np.zeros(len(pattern.columns), np.float32), (size, size))
