"""How Hypothesis runs the fuzzers: the same examples each time, and no files left behind."""

import tempfile

from hypothesis import HealthCheck, configuration, settings

from tests.support.scale import SCALE

_HOME = tempfile.TemporaryDirectory(prefix="hypothesis-")
configuration.set_hypothesis_home_dir(_HOME.name)


def seeded(examples):
    return settings(
        max_examples=examples * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
