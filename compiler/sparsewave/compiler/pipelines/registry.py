"""The passes and pipelines that have a name."""

import functools
import importlib.util

from sparsewave.compiler.ir.discovery import named_subclasses
from sparsewave.compiler.ir.passes import Pass, Pipeline

_FOLDERS = ("frontends", "transforms", "backends", "pipelines")


@functools.cache
def registered() -> dict[str, type[Pass | Pipeline]]:
    """Returns each class of `_FOLDERS` that sets `name`. The others are private to a pipeline."""
    packages = list(
        filter(importlib.util.find_spec, (f"sparsewave.compiler.{f}" for f in _FOLDERS))
    )
    return named_subclasses(Pass, *packages) | named_subclasses(Pipeline, *packages)
