"""Finds declarations by importing their packages, so that nobody keeps a list of them."""

import importlib
import inspect
import pkgutil
from types import ModuleType
from typing import Any


def named_subclasses(base: type, *packages: str) -> dict[str, Any]:
    """Returns the subclasses of `base` in `packages` that set `name`, sorted by that name."""
    found: dict[str, type] = {}
    for module in (module for package in packages for module in import_all(package)):
        for member in vars(module).values():
            is_own_class = inspect.isclass(member) and member.__module__ == module.__name__
            if is_own_class and issubclass(member, base) and "name" in vars(member):
                name = vars(member)["name"]
                if found.setdefault(name, member) is not member:
                    raise TypeError(f"{member} and {found[name]} are both named '{name}'")
    return dict(sorted(found.items()))


def import_all(package: str) -> list[ModuleType]:
    """Imports `package` and every module under it."""
    modules = [importlib.import_module(package)]
    for inner in pkgutil.iter_modules(getattr(modules[0], "__path__", [])):
        modules += import_all(f"{package}.{inner.name}")
    return modules
