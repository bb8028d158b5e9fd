"""The options of a pass or a pipeline, read from its dataclass fields."""

import ast
import dataclasses
import enum
import functools
import inspect
import itertools
import re
import textwrap
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.ir.passes import Pass, Pipeline

Configurable = TypeVar("Configurable", bound=Pass | Pipeline)

TRUTH = {"true": True, "1": True, "false": False, "0": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclasses.dataclass(frozen=True)
class Option:
    """One field of a pass. An optional one is None when it is not given."""

    field: str
    type: Any
    default: Any

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING

    @property
    def choices(self) -> dict[str, Any]:
        """Returns every value of the option by its spelling, if its type lists them."""
        if typing.get_origin(self.type) is Literal:
            return {spell(value): value for value in typing.get_args(self.type)}
        if isinstance(self.type, enum.EnumType):
            members: list[enum.Enum] = list(self.type)
            return {spell(member): member for member in members}
        return {}

    def parse(self, text: str | None) -> Any:
        """Returns the value that `text` spells. `text` is None where the option has no `=`."""
        if text is None:
            if self.type is bool:
                return True
            raise InputError(f"option '{self.name}' needs a value")
        if choices := self.choices:
            value, expected = choices.get(text), f"one of {', '.join(choices)}"
        elif self.type is bool:
            value, expected = TRUTH.get(text.lower()), "true or false"
        elif self.type is int:
            value, expected = int(text) if _INTEGER.fullmatch(text) else None, "an integer"
        else:
            return self.type(text)
        if value is None:
            raise InputError(f"option '{self.name}' must be {expected}, but is '{text}'")
        return value


def spell(value: object) -> str:
    """Returns a value as it is written after `=`."""
    if isinstance(value, enum.Enum):
        return spell(value.value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def options_of(declaration: type) -> dict[str, Option]:
    hints = typing.get_type_hints(declaration)
    fields = (field for field in dataclasses.fields(declaration) if field.init)
    options = (Option(f.name, _without_none(hints[f.name]), f.default) for f in fields)
    return {option.name: option for option in options}


def configure(declaration: type[Configurable], settings: Mapping[str, object]) -> Configurable:
    """Returns a pass or pipeline with the options in `settings`, such as `{"block-size": "64"}`."""
    options = options_of(declaration)
    values = {}
    for name, setting in settings.items():
        if name not in options:
            known = f"the options are {', '.join(options)}" if options else "there are none"
            raise InputError(f"no such option '{name}'; {known}")
        text = None if setting is None else spell(setting)
        values[options[name].field] = options[name].parse(text)
    for option in options.values():
        if option.required and option.field not in values:
            raise InputError(f"option '{option.name}' is required")
    return declaration(**values)


def settings_of(step: Pass | Pipeline) -> dict[str, str]:
    """Returns the options of `step` as text by name. It is the inverse of `configure`."""
    values = {name: getattr(step, option.field) for name, option in options_of(type(step)).items()}
    return {name: spell(value) for name, value in values.items() if value is not None}


def help_of(declaration: type, option: Option) -> str:
    """Returns an option's help: the string below its field, or below the field it overrides."""
    for owner in filter(dataclasses.is_dataclass, declaration.__mro__):
        if text := _field_docstrings(owner).get(option.field):
            return " ".join(text.split())
    return ""


@functools.cache
def _field_docstrings(owner: Any) -> dict[str, str]:
    # Python drops these strings when it compiles a class, so they are read from its source.
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
            case ast.AnnAssign(ast.Name(name), _, ast.Attribute(ast.Name(model), field)), _:
                lender = getattr(inspect.getmodule(owner), model, None)
                if isinstance(lender, type):
                    found[name] = _field_docstrings(lender).get(field, "")
    return found


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        (hint,) = (member for member in typing.get_args(hint) if member is not types.NoneType)
    return hint
