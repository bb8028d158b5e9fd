"""Finds declarations by importing their packages, so that nobody keeps a list of them."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any


def named_subclasses(base: type, *packages: str) -> dict[str, Any]:
    """The subclasses of `base` in `packages` that set `name`, by that name and in its order."""
    found: dict[str, type] = {}
    for module in (module for package in packages for module in _modules(package)):
        for member in vars(module).values():
            is_own_class = inspect.isclass(member) and member.__module__ == module.__name__
            if is_own_class and issubclass(member, base) and "name" in vars(member):
                name = vars(member)["name"]
                if found.setdefault(name, member) is not member:
                    raise TypeError(f"{member} and {found[name]} are both named '{name}'")
    return dict(sorted(found.items()))


def _modules(name: str) -> Iterator[Any]:
    module = importlib.import_module(name)
    yield module
    for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
        yield from _modules(f"{name}.{inner.name}")
