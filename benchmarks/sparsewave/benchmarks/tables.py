"""Results as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import geometric_mean

from sparsewave.benchmarks.results import NO_PLAN, Measurement, Results, Series
from sparsewave.benchmarks.suite import GROUPS


def markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    rate = results.read_bytes_per_second / 1e9
    parts = [
        f"# SparseWave beside {results.peer}",
        f"{results.card} ({results.chip}), reading {rate:,.0f} GB/s. {versions}.",
        f"    {results.command}",
    ]
    if len(results.measurements) < results.planned:
        parts.append(f"**Unfinished: {len(results.measurements)} of {results.planned} cases.**")
    parts += [f"## Speed-up over {results.peer}, as geometric means", _summary(results)]
    for series, rows in results.by_series().items():
        parts += [f"## {series}", _details(results.peer, rows), *_other_means(rows)]
        parts.append("\n".join(_remarks(rows)))
    return "\n\n".join(filter(None, parts)) + "\n"


def line(row: Measurement) -> str:
    """For a log."""
    times = f"{_microseconds(row.seconds)} us, peer {_microseconds(row.peer_seconds)} us"
    outcome = row.failure or f"{times}, speed-up {_figure(row.speedup, '.2f')}"
    return f"{row.series}, {row.matrix}: {outcome}"


def _summary(results: Results) -> str:
    tables = results.by_series()
    kinds: dict[Series, list[Series]] = {}
    for series in tables:
        kinds.setdefault(series._replace(width=None), []).append(series)
    lines = []
    for kind, widths in kinds.items():
        lines += [_means(str(series), tables[series]) for series in widths]
        if len(widths) > 1:
            together = [row for series in widths for row in tables[series]]
            lines.append(_means(f"{kind}, all widths", together))
    return _table(["Operation", *map(str.capitalize, GROUPS), "All", "Worst"], lines)


def _means(name: str, rows: Sequence[Measurement]) -> list[str]:
    groups = ([row for row in rows if row.group == group] for group in GROUPS)
    worst = min(((row.speedup, row.matrix) for row in rows if row.speedup), default=None)
    return [name, *map(_mean, (*groups, rows)), f"{worst[0]:.2f} ({worst[1]})" if worst else "-"]


def _mean(rows: Sequence[Measurement]) -> str:
    """A mean that lacks a matrix says so."""
    speedups = [row.speedup for row in rows if row.speedup]
    partial = "" if len(speedups) == len(rows) else f" (only {len(speedups)} of {len(rows)})"
    return f"{geometric_mean(speedups):.2f}{partial}" if speedups else "-"


def _details(peer: str, rows: Sequence[Measurement]) -> str:
    columns: dict[str, Callable[[Measurement], str]] = {
        "Matrix": lambda row: row.matrix,
        "Nonzeros": lambda row: f"{row.nnz:,}",
        "Schedule": lambda row: row.schedule or "-",
        "SparseWave, us": lambda row: "FAILED" if row.failure else _microseconds(row.seconds),
        "Tuned, us": lambda row: _microseconds(row.tuned_seconds),
        f"{peer}, us": lambda row: _microseconds(row.peer_seconds),
        "Algorithm": lambda row: row.peer_algorithm or "-",
        "torch.sparse, us": lambda row: _microseconds(row.torch_seconds),
        "Speed-up": lambda row: _figure(row.speedup, ".2f"),
        "With a free buffer": lambda row: _figure(row.pooled_speedup, ".2f"),
        "Of the limit": lambda row: _figure(row.share_of_limit, ".0%"),
        "Planning, ms": lambda row: _figure(row.planning_seconds, ",.1f", 1e3),
        "Extra MB": lambda row: _figure(row.extra_bytes, ",.2f", 1e-6),
        "Calls to break even": lambda row: _figure(row.calls_to_break_even, ",.0f"),
    }
    for name in ("Tuned, us", "torch.sparse, us", "With a free buffer"):
        if all(columns[name](row) == "-" for row in rows):
            del columns[name]
    if rows[0].mapping == NO_PLAN:
        del columns["Planning, ms"], columns["Extra MB"], columns["Calls to break even"]
    return _table(list(columns), ([cell(row) for cell in columns.values()] for row in rows))


def _other_means(rows: Sequence[Measurement]) -> Iterator[str]:
    ratios = {
        "The default's time over the tuned one's": [row.tuning_gain for row in rows],
        "The speed-up if the peer's buffer cost nothing": [row.pooled_speedup for row in rows],
    }
    for title, figures in ratios.items():
        if known := list(filter(None, figures)):
            yield f"{title}, as a geometric mean of {len(known)}: {geometric_mean(known):.2f}."


def _remarks(rows: Iterable[Measurement]) -> Iterator[str]:
    matrices: dict[str, list[str]] = {}
    for row in rows:
        for remark in filter(None, (row.failure, *row.notes)):
            matrices.setdefault(remark, []).append(row.matrix)
    return (f"- {', '.join(names)}: {remark}" for remark, names in matrices.items())


def _table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    """Padded, so that it reads in a terminal too."""
    rows = [[cell.replace("|", "\\|") for cell in row] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def _microseconds(seconds: float | None) -> str:
    return _figure(seconds, ",.2f", 1e6)


def _figure(value: float | None, style: str, scale: float = 1) -> str:
    return "-" if value is None else format(value * scale, style)
