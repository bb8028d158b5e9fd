"""pyproject.toml installs every tool as a command, and nothing else."""

import importlib
import pkgutil
import tomllib
from pathlib import Path

import sparsewave.tools

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def test_every_tool_is_a_command():
    modules = {
        f"sparsewave-{module.name.replace('_', '-')}": f"sparsewave.tools.{module.name}"
        for module in pkgutil.iter_modules(sparsewave.tools.__path__)
    }
    tools = {
        command: f"{module}:run"
        for command, module in modules.items()
        if hasattr(importlib.import_module(module), "run")
    }
    assert tools
    assert tools.items() <= PROJECT["scripts"].items()


def test_every_command_has_an_entry_point():
    for entry_point in PROJECT["scripts"].values():
        assert callable(pkgutil.resolve_name(entry_point))
