"""What a run measured, and the JSON and CSV in which it is kept."""

import csv
import dataclasses
import io
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sparsewave.bundle.errors import InputError

JSON_VERSION = 1
"""Fields may be added under one version, but none is removed or given another meaning."""
NO_PLAN = "no-plan"
"""In place of a mapping: the times are of setting up and multiplying once."""
_DERIVED = ("speedup", "share_of_limit", "extra_bytes", "calls_to_break_even")


class Series(NamedTuple):
    """What the measurements of one table have in common."""

    operation: str
    width: int | None
    dtype: str
    format: str
    mapping: str

    def __str__(self) -> str:
        width = "" if self.width is None else f" at width {self.width}"
        mapping = "" if self.mapping == "auto" else f", {self.mapping}"
        return f"{self.operation}{width}, {self.dtype}{mapping}"


@dataclass(frozen=True)
class Measurement:
    """Times are seconds a call. If one is missing, `failure` or `notes` say why."""

    operation: str
    width: int | None
    dtype: str
    format: str
    mapping: str
    matrix: str
    group: str
    rows: int
    columns: int
    nnz: int
    csr_bytes: int
    limit_seconds: float
    checked_share: float
    """Of the output, against float64."""

    schedule: str | None = None
    seconds: float | None = None
    p95_seconds: float | None = None
    planning_seconds: float | None = None
    upload_seconds: float | None = None
    device_bytes: int | None = None
    max_scaled_error: float | None = None
    kernels: list[dict[str, Any]] = field(default_factory=list)
    failure: str | None = None
    tuned_seconds: float | None = None
    tuned_settings: dict[str, Any] = field(default_factory=dict)

    peer_algorithm: str | None = None
    peer_seconds: float | None = None
    peer_p95_seconds: float | None = None
    peer_setup_seconds: float | None = None
    """With no plan, the part of `peer_seconds` in which it allocates its buffer."""
    peer_algorithms: dict[str, float] = field(default_factory=dict)
    torch_seconds: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def series(self) -> Series:
        return Series(self.operation, self.width, self.dtype, self.format, self.mapping)

    @property
    def speedup(self) -> float | None:
        return self.peer_seconds and self.seconds and self.peer_seconds / self.seconds

    @property
    def pooled_speedup(self) -> float | None:
        """With no plan, and a peer whose buffer costs nothing."""
        if self.mapping != NO_PLAN or not (self.peer_seconds and self.seconds):
            return None
        return (self.peer_seconds - (self.peer_setup_seconds or 0)) / self.seconds

    @property
    def tuning_gain(self) -> float | None:
        return self.tuned_seconds and self.seconds and self.seconds / self.tuned_seconds

    @property
    def share_of_limit(self) -> float | None:
        return self.seconds and self.limit_seconds / self.seconds

    @property
    def extra_bytes(self) -> int | None:
        """Beyond plain CSR. Negative where a plan's own arrays replace it and are smaller."""
        return None if self.device_bytes is None else self.device_bytes - self.csr_bytes

    @property
    def calls_to_break_even(self) -> int | None:
        """After which the time gained has paid for the longer setup; None if it never does."""
        if not (self.seconds and self.peer_seconds and self.seconds < self.peer_seconds):
            return None
        setup = (self.planning_seconds or 0) + (self.upload_seconds or 0)
        debt = setup - (self.peer_setup_seconds or 0)
        return max(0, math.ceil(debt / (self.peer_seconds - self.seconds)))

    def with_derived(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {name: getattr(self, name) for name in _DERIVED}


@dataclass(frozen=True)
class Results:
    card: str
    chip: str
    peer: str
    versions: dict[str, str]
    read_bytes_per_second: float
    command: str
    planned: int
    """How many measurements the run set out to take."""
    measurements: list[Measurement] = field(default_factory=list)

    def by_series(self) -> dict[Series, list[Measurement]]:
        tables: dict[Series, list[Measurement]] = {}
        for measurement in self.measurements:
            tables.setdefault(measurement.series, []).append(measurement)
        return tables

    def to_json(self) -> str:
        rows = [measurement.with_derived() for measurement in self.measurements]
        document = {"version": JSON_VERSION, **vars(self), "measurements": rows}
        return json.dumps(document, indent=1, allow_nan=False) + "\n"

    def to_csv(self) -> str:
        """Each row stands alone. Lists and tables in a cell are JSON."""
        shared = {"version": JSON_VERSION, "card": self.card, "versions": self.versions}
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*_field_names(Measurement), *_DERIVED, *shared])
        for measurement in self.measurements:
            cells = (measurement.with_derived() | shared).values()
            writer.writerow(map(_cell, cells))
        return text.getvalue()

    @staticmethod
    def read(path: Path) -> "Results":
        try:
            document = json.loads(path.read_bytes())
            if (version := document["version"]) == JSON_VERSION:
                rows = [_build(Measurement, row) for row in document["measurements"]]
                results: Results = _build(Results, document | {"measurements": rows})
                return results
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not a result of sparsewave-bench: {reason}") from None
        raise InputError(f"{path} has version {version}, but this one reads only {JSON_VERSION}")


def _cell(value: object) -> object:
    if isinstance(value, str):  # After an apostrophe, a spreadsheet runs no formula.
        text = value.replace("\r", " ")  # The writer does not quote it, and it would end the row.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return json.dumps(value) if isinstance(value, list | dict) else value


def _field_names(kind: type) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]


def _build(kind: type, stored: dict[str, Any]) -> Any:
    """Skips the names that it does not know: derived figures, and fields added since."""
    given = {}
    for each in dataclasses.fields(kind):
        if each.name in stored:
            given[each.name] = value = stored[each.name]
            declared: Any = each.type
            is_impossible = isinstance(value, float) and not 0 <= value < math.inf
            if is_impossible or not isinstance(value, getattr(declared, "__origin__", declared)):
                raise TypeError(f"{each.name} cannot be {value!r}")
    return kind(**given)
