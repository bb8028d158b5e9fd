"""Runs our passes and upstream ones, in any mix."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.backends.outlining import OUTLINING, around_outlining
from sparsewave.compiler.dialect.deallocation import DEALLOCATION, around_deallocation
from sparsewave.compiler.dialect.effects import erase_dead_operations
from sparsewave.compiler.dialect.verifier import verify, verify_dialect
from sparsewave.compiler.ir.activity import working_on
from sparsewave.compiler.ir.bindings import ir, passmanager
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.operations import children
from sparsewave.compiler.ir.passes import Pass, Pipeline, Step
from sparsewave.compiler.ir.source import position_of
from sparsewave.compiler.pipelines.instrumentation import around_pass
from sparsewave.compiler.pipelines.registry import registered
from sparsewave.compiler.pipelines.text import (
    ROOT,
    PipelineEntry,
    parse_anchored_pipeline,
    parse_pipeline,
    spell_pipeline,
)

# Upstream, these erase every unused operation that they know to be pure.
_ERASE_DEAD_CODE = ("canonicalize", "cse")
# This upstream pipeline holds `DEALLOCATION`, which needs preparing, so it runs pass by pass.
_DEALLOCATION_PIPELINE = "buffer-deallocation-pipeline"


def run(
    steps: Iterable[Step | PipelineEntry],
    module: ir.Operation,
    subjects: Sequence[ir.Operation] = (),
) -> None:
    """Rewrites `module` in place, and verifies it.

    `subjects` are the operations that the steps work on, if that is known. A crash is located at
    the only one of them, or else at the only function, or else at the module.
    """
    defined = [op for op in children(module) if any(len(region.blocks) for region in op.regions)]
    [subject] = next(ops for ops in (subjects, defined, [module]) if len(ops) == 1)
    position = position_of(subject.location)
    with module.context, ir.Location.unknown():
        for is_upstream, group in itertools.groupby(expand(steps), key=_is_upstream):
            for entry in group:
                with (
                    working_on(f"the pass '{entry.name}'", position),
                    around_pass(entry.name, module),
                ):
                    (_run_upstream if is_upstream else _run_ours)(entry, module)
            if is_upstream:
                verify_dialect(module)


def check(steps: Iterable[Step | PipelineEntry]) -> None:
    """Raises what `run` would about the steps themselves, before there is a module."""
    for entry in filter(_is_upstream, expand(steps)):
        _pass_manager(entry)


def check_names(names: Iterable[str], steps: Iterable[Step | PipelineEntry]) -> None:
    """Refuses a name under which no pass can run. The private passes of `steps` count."""
    own = {entry.name for entry in expand(steps)}
    for name in (name for name in names if name not in own):
        if not re.fullmatch(r"[\w.-]+", name):
            raise InputError(f"'{name}' is not the name of a pass")
        declaration = registered().get(name)
        if name == _DEALLOCATION_PIPELINE or (declaration and issubclass(declaration, Pipeline)):
            raise InputError(f"'{name}' is a pipeline; name one of its passes")
        if declaration is None:
            nested_as_needed(name)


def expand(
    steps: Iterable[Step | PipelineEntry], anchors: tuple[str, ...] = ()
) -> Iterator[PipelineEntry]:
    """Yields the single passes that `steps` stand for."""
    for step in steps:
        if isinstance(step, str):
            yield from expand(parse_pipeline(step), anchors)
            continue
        entry = step if isinstance(step, PipelineEntry) else PipelineEntry(step)
        entry = PipelineEntry(entry.step, anchors + entry.anchors)
        nests = isinstance(entry.step, str) or getattr(entry.step, "nests", False)
        if not nests and entry.anchors[-1:] not in ((), (ROOT,)):
            raise InputError(f"'{entry.name}' runs on a '{ROOT}', not in '{entry.anchors[-1]}'")
        if isinstance(entry.step, Pipeline):
            yield from expand(entry.step.steps(), entry.anchors)
        elif entry.name == _DEALLOCATION_PIPELINE:
            yield from parse_anchored_pipeline(str(_pass_manager(entry)))
        else:
            yield entry


def nested_as_needed(step: Step) -> PipelineEntry:
    """Nests an upstream pass in the operation that it is restricted to, as mlir-opt does."""
    if isinstance(step, str):
        try:
            _pass_manager(PipelineEntry(step))
        except InputError as error:
            # Only this message tells where a pass runs.
            if restricted := re.search(r"restricted to '([\w.]+)'", str(error)):
                return PipelineEntry(step, (restricted[1],))
            raise
    return PipelineEntry(step)


def _is_upstream(entry: PipelineEntry) -> bool:
    return isinstance(entry.step, str)


def _run_ours(entry: PipelineEntry, module: ir.Operation) -> None:
    if isinstance(entry.step, Pass):
        for target in _anchored(module, entry.anchors):
            entry.step.run(target)
    verify(module)


def _run_upstream(entry: PipelineEntry, module: ir.Operation) -> None:
    manager = _pass_manager(entry)
    with ExitStack() as around:
        for target in _anchored(module, entry.anchors) if entry.name == OUTLINING else ():
            around.enter_context(around_outlining(target))
        if entry.name == DEALLOCATION:
            around.enter_context(around_deallocation(module))
        with located_errors(module.context):
            manager.run(module.operation)
    # Erasing a dead operation of ours may leave upstream ones dead, and the other way round.
    if entry.name in _ERASE_DEAD_CODE:
        erased = [erase_dead_operations(target) for target in _anchored(module, entry.anchors)]
        if any(erased):
            _run_upstream(entry, module)


def _pass_manager(entry: PipelineEntry) -> passmanager.PassManager:
    try:
        return passmanager.PassManager.parse(spell_pipeline([entry]))
    except ValueError as error:
        reason = str(error).strip().splitlines()[0].rpartition("error: ")[2]
        reason = reason.removeprefix("<Pass-Options-Parser>: ")
        named = f"'{entry.name}'" in reason
        raise InputError(reason if named else f"{entry.name}: {reason}") from None


def _anchored(module: ir.Operation, anchors: Sequence[str]) -> list[ir.Operation]:
    targets = [module.operation]
    for anchor in anchors:
        inner = (op for target in targets for op in children(target))
        targets = [op for op in inner if anchor in (op.name, "any") and len(op.regions)]
    return targets
