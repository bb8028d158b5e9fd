"""Tuning records: a JSON file for each structure, workload and kind of card.

Writers replace whole files, and need no lock. A record only picks among the candidates that the
planner offers anyway, so a damaged or outdated one costs time and cannot cause a wrong result.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sparsewave.bundle.atomic_file import atomic_file
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.devices import Device
from sparsewave.runtime.formats.schedule import Settings
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.candidates import Candidate

VERSION = 1
"""Fields may be added under one version, but none is removed or given another meaning.

Another version must take other file names, or releases that share a folder erase each other's.
"""

_BUILT_IN = ("spmv", "spmm", "sddmm", "attention")
"""Their names say what they compute."""


@dataclass(frozen=True)
class Record:
    settings: Settings
    exhaustive: bool
    seconds: float
    default_seconds: float

    @staticmethod
    def read(path: Path) -> "Record | None":
        """Returns None unless there is a whole one of this version."""
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != VERSION:
                return None
            seconds = float(stored["seconds"]), float(stored["default_seconds"])
            if not all(0 < each < math.inf for each in seconds):
                return None
            return Record({**stored["settings"]}, stored["exhaustive"] is True, *seconds)
        except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as file:
            file.write(json.dumps({"version": VERSION, **asdict(self)}, indent=1).encode() + b"\n")

    def pick(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Returns the first that agrees on every setting that both have, if they share any."""
        for candidate in candidates:
            settings = candidate.settings
            shared = self.settings.keys() & settings.keys()
            if shared and all(self.settings[name] == settings[name] for name in shared):
                return candidate
        return None


def path_of(folder: Path, name: str, workload: Workload, csr: Csr, device: Device) -> Path:
    """Stored records are found by this name, so it must never change for a built-in operation."""
    computation = workload.computation
    types = dtype_of(workload.types.value).name, csr.columns.dtype.name
    facts = [device.product, str(device.target), *types, *csr.shape]
    facts += [workload.heads] * (computation.kind is Kind.SOFTMAX or computation.has_heads)
    facts += [workload.depth] * computation.uses("contract")
    facts += [workload.width] * computation.has_features
    facts += [int(workload.is_aligned)] * bool(workload.wide_arrays)
    facts += [computation.to_json()] * (name not in _BUILT_IN)
    digest = hashlib.sha256(json.dumps(facts).encode())
    digest.update(csr.offsets.data)
    digest.update(csr.columns.data)
    return folder / "tuning" / f"{name}-{digest.hexdigest()[:32]}.json"
