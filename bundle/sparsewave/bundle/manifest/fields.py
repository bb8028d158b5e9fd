"""Reads untrusted JSON, so that every error names its field."""

import collections
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from sparsewave.bundle.errors import InputError

_Kind = TypeVar("_Kind")

_KINDS = {dict: "an object", list: "a list", str: "a string", int: "an integer"}
_LONGEST_QUOTE = 80


class BundleError(InputError):
    """A bundle is damaged, or lrrt could not launch it as it says."""


@dataclass(frozen=True)
class JsonField:
    """A value in the manifest, with its path for error messages."""

    value: Any
    path: str = ""

    @staticmethod
    def parse(data: bytes) -> "JsonField":
        try:
            return JsonField(json.loads(data.decode(), object_pairs_hook=_without_duplicates))
        except BundleError:
            raise
        except RecursionError:
            raise BundleError("the manifest's JSON is nested too deeply") from None
        except ValueError as error:
            raise BundleError(f"the manifest is not valid JSON: {error}") from None

    def refuse(self, problem: str) -> NoReturn:
        raise BundleError(f"{self.path or 'the manifest'} {problem}")

    def must_be(self, expectation: str) -> NoReturn:
        self.refuse(f"is {quoted(self.value)}, but must be {expectation}")

    def of(self, kind: type[_Kind]) -> _Kind:
        value = self.value
        if type(value) is not kind:  # To `isinstance`, `true` is an integer.
            self.must_be(_KINDS[kind])
        return value

    def count(self, minimum: int = 0) -> int:
        if not minimum <= self.of(int) < 2**63:
            self.must_be(f"at least {minimum} and fit in 64 bits")
        return self.of(int)

    def one_of(self, choices: Collection[str]) -> str:
        if self.of(str) not in choices:
            self.must_be(" or ".join(map(quoted, choices)))
        return self.of(str)

    def __getitem__(self, key: str) -> "JsonField":
        member = JsonField(self.of(dict).get(key), f"{self.path}.{key}".removeprefix("."))
        if key not in self.value:
            member.refuse("is missing")
        return member

    def items(self) -> list["JsonField"]:
        return [JsonField(item, f"{self.path}[{at}]") for at, item in enumerate(self.of(list))]

    def by_name(self) -> dict[str, "JsonField"]:
        """Returns the objects of this list by their names, which must be distinct."""
        named: dict[str, JsonField] = {}
        for item in self.items():
            name = item["name"]
            if (first := named.setdefault(name.of(str), item)) is not item:
                name.refuse(f"is a duplicate: {first.path} is named {quoted(name.value)} too")
        return named

    def expect(self, expected: Any) -> None:
        """Raises unless the field has that value, down to its types and the order of its keys."""
        if isinstance(expected, dict):
            for key, member in expected.items():
                self[key].expect(member)
            self._expect_keys(list(expected))
        elif isinstance(expected, list):
            if len(self.of(list)) != len(expected):
                self.refuse(f"has {len(self.value)} entries, but must have {len(expected)}")
            for item, wanted in zip(self.items(), expected, strict=True):
                item.expect(wanted)
        elif type(self.value) is not type(expected) or self.value != expected:
            self.must_be(quoted(expected))

    def _expect_keys(self, keys: list[str]) -> None:
        for key in self.value:
            if key not in keys:
                self.refuse(f"has the unknown key {quoted(key)}")
        if list(self.value) != keys:
            self.refuse(f"must have its keys in the order {', '.join(keys)}")


def quoted(value: Any) -> str:
    """Returns `value` as text for a message, shortened and safe to print."""
    if isinstance(value, dict | list):
        return _KINDS[type(value)]
    text = json.dumps(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object, and refuses a duplicate key: Python keeps the last, lrrt the first."""
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise BundleError(f"the manifest has a duplicate key, {quoted(key)}")
    return dict(pairs)
