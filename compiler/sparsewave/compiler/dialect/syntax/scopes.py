"""Refuses a use of a value that only a later region, out of its reach, defines.

MLIR's parser would tie the two together. If any other error then made it discard that region, the
use would point into freed memory, and the process would abort some time after the diagnostic.
"""

from sparsewave.compiler.dialect.syntax.tokens import Tokens

_FUNCTIONS = {f"{dialect}.func" for dialect in ("func", "gpu", "llvm")}
_BEFORE_OPERAND_LISTS = ("ins", "outs")


def check_scopes(tokens: Tokens) -> None:
    texts, end = tokens.texts, len(tokens.texts)
    visible_until: dict[str, int] = {}
    undefined: dict[str, int] = {}
    defined_out_of_reach: set[str] = set()
    function, regions, groups = -1, [-1], [-1]
    for index, text in enumerate(texts):
        for brackets in (regions, groups):
            while tokens.closers.get(brackets[-1], end) < index:
                brackets.pop()
        if text.strip('"') in _FUNCTIONS:
            function, visible_until = index, {}
        elif text in ("{", "("):
            (regions if text == "{" else groups).append(index)
        elif text.startswith("%"):
            name, region = text.partition("#")[0], regions[-1]
            if visible_until.get(name, -1) > index:
                continue
            if not _may_define(texts, index, groups[-1] if groups[-1] > region else None):
                undefined.setdefault(name, index)
                continue
            visible_until[name] = tokens.closers.get(region, end)
            if undefined.get(name, -1) > max(region, function):
                del undefined[name]
            elif name in undefined:
                defined_out_of_reach.add(name)
    for name, index in undefined.items():
        if name in defined_out_of_reach:
            raise tokens.error(index, "use of undeclared SSA value name")


def _may_define(texts: list[str], index: int, group: int | None) -> bool:
    """Returns whether the token at `index` may define a value. In doubt it says yes."""
    if group is not None:
        before = texts[group - 1]
        is_generic_operation = before.startswith('"') and texts[group - 2] != "@"
        return not (is_generic_operation or before in _BEFORE_OPERAND_LISTS)
    while texts[index + 1] in (",", ":") and (
        texts[index + 2].startswith("%") or texts[index + 2].isdecimal()
    ):
        index += 2
    return texts[index + 1] in ("=", "in")
