"""Results as pictures: a panel for each operation, and in it a bar for each matrix."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sparsewave.benchmarks.results import Measurement, Results

_OURS, _PEER, _LOSS = "#2b6cb0", "#a0aec0", "#c53030"


def pictures(results: Results) -> dict[str, bytes]:
    """By file name."""
    return {
        "speedup.png": _picture(results, f"Speed-up over {results.peer}", _speedups),
        "limit.png": _picture(results, "Share of the bandwidth limit", _shares),
    }


def _picture(
    results: Results, title: str, draw: Callable[[Any, Sequence[Measurement], str], None]
) -> bytes:
    tables = results.by_series()
    names = list(dict.fromkeys(row.matrix for row in results.measurements))
    figure = Figure((max(6, 0.45 * len(names)), 1.8 + 1.7 * len(tables)), layout="constrained")
    figure.suptitle(f"{title}, {results.card}")
    panels = figure.subplots(len(tables), sharex=True, squeeze=False)[:, 0]
    for panel, (series, rows) in zip(panels, tables.items(), strict=True):
        panel.set_title(str(series), loc="left", fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
        draw(panel, rows, results.peer)
    panels[-1].set_xticks(range(len(names)), names, rotation=50, ha="right", parse_math=False)
    if any(panels[0].get_legend_handles_labels()):
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _speedups(panel: Any, rows: Sequence[Measurement], _: str) -> None:
    speedups = [row.speedup or 0 for row in rows]
    colors = [_OURS if speedup >= 1 else _LOSS for speedup in speedups]
    bars = panel.bar(range(len(rows)), speedups, color=colors)
    panel.bar_label(bars, [f"{value:.2f}" if value else "none" for value in speedups], fontsize=7)
    panel.axhline(1, color="black", linewidth=0.8)
    panel.margins(y=0.15)


def _shares(panel: Any, rows: Sequence[Measurement], peer: str) -> None:
    sides = (
        ("SparseWave", _OURS, -0.4, [row.share_of_limit or 0 for row in rows]),
        (
            peer,
            _PEER,
            0.4,
            [r.limit_seconds / r.peer_seconds if r.peer_seconds else 0 for r in rows],
        ),
    )
    for label, color, width, shares in sides:
        panel.bar(range(len(rows)), shares, width, align="edge", color=color, label=label)
    panel.axhline(1, color="black", linewidth=0.8)
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
