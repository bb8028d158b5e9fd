"""How Hypothesis runs the fuzzers: the same examples each time, and no files left behind."""

import os
import tempfile

from hypothesis import HealthCheck, configuration, settings

_HOME = tempfile.TemporaryDirectory(prefix="hypothesis-")
configuration.set_hypothesis_home_dir(_HOME.name)

SCALE = int(os.environ.get("SPARSEWAVE_FUZZ_SCALE", "1"))


def seeded(examples):
    return settings(
        max_examples=examples * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
