"""Runs the jobs that a user names, and prints their table as it grows."""

import importlib
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sparsewave.benchmarks.jobs.job import Job, Scene
from sparsewave.bundle.errors import InputError

JOBS = {
    "from-device": "first_results.from_device",
    "from-scipy": "first_results.from_scipy",
    "new-graph": "graphs.new_graph",
    "cupy-cg": "solvers.in_cupys_cg",
    "cg": "solvers.our_cg",
    "spgemm": "algebra.squares",
    "triangular": "algebra.lower_solves",
    "attention": "half_precision.masked_attention",
    "pruned-layer": "half_precision.pruned_layer",
}
"""The function that yields each one's `Job`s. It is imported late, since its peer may be absent."""


def report(names: Sequence[str], scene: Scene) -> None:
    """With no `names`, it runs all the jobs whose peers are installed."""
    print(f"Whole jobs on {scene.device.product}\n")
    print("| Job | Input | ms | Peer | The peer's ms | Speed-up |")
    print("| --- | --- | ---: | --- | ---: | ---: |")
    for name in names or JOBS:
        try:
            _report_one(_jobs_of(name, scene), scene)
        except ModuleNotFoundError as error:
            if names:
                raise InputError(f"the job {name} needs {error.name}") from None
            warnings.warn(f"the job {name} is left out: it needs {error.name}", stacklevel=1)


def _jobs_of(name: str, scene: Scene) -> Iterator[Job]:
    module, _, function = JOBS[name].partition(".")
    yield from getattr(importlib.import_module(f"{__package__}.{module}"), function)(scene)


def _report_one(jobs: Iterator[Job], scene: Scene) -> None:
    timed = defaultdict(list)
    for job in jobs:
        seconds = job.seconds(scene.device)
        _print_row(job.name, job.subject, job.peer_name, seconds)
        timed[job.name, job.peer_name, len(seconds)].append(seconds)
    for (name, peer_name, sides), rows in timed.items():
        if sides and len(rows) > 1:
            means = [statistics.geometric_mean(side) for side in zip(*rows, strict=True)]
            _print_row(name, f"Geometric mean of {len(rows)}", peer_name, means)


def _print_row(name: str, subject: str, peer_name: str, seconds: Sequence[float]) -> None:
    ours, theirs, *_ = *(f"{each * 1e3:.3f}" for each in seconds), "-", "-"
    ratio = f"{seconds[1] / seconds[0]:.2f}" if len(seconds) > 1 else "-"
    cells = name, subject.replace("|", r"\|"), ours, peer_name or "-", theirs, ratio
    print(f"| {' | '.join(cells)} |", flush=True)
