"""Makes every thread of a block reach every shuffle, so that a barrier may stand in for one.

A kernel promises only that a wave's lanes reach a shuffle together. So the control flow around
shuffles becomes data, and a thread that would not have come along follows without any effect:

    scf.if %c {                          %x = scf.if %c { memref.load ... } else { 0 }
      %x = memref.load ...         ->    %y = gpu.shuffle %x
      %y = gpu.shuffle %x                scf.if %c { memref.store %y ... }
      memref.store %y ...
    }

A loop around a shuffle runs for as long as any thread of the block is still in it.
"""

from collections.abc import Callable, Sequence

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, when, while_loop
from sparsewave.compiler.ir.builder.values import Value, constant, emit, select
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import before, children, find, replace, walk

Vote = Callable[[Value], Value]
"""Whether a condition holds in any thread of the block."""

_COLLECTIVES = ("gpu.shuffle", "gpu.barrier")
_HARMLESS = ("arith.", "math.", "ub.", "vector.extract", "vector.insert", "vector.broadcast")
_DIVISIONS = tuple(f"arith.{name}" for name in ("div", "rem", "ceildiv", "floordiv"))


def keep_in_step(kernel: ir.Operation, any_thread: Vote) -> None:
    """Makes all threads reach each shuffle and barrier of `kernel`, whose loops are `scf.while`."""
    with ir.InsertionPoint.at_block_begin(kernel.regions[0].blocks[0]):
        everyone = constant(True, types.integer(1))
    for op in children(kernel):
        if len(op.regions) and find(op, *_COLLECTIVES):
            with before(op):
                results = _Flattener(any_thread).run(op, everyone)
            replace(op, [result.handle for result in results])


class _Flattener:
    """Copies operations to the insertion point, with effects only where `active` holds."""

    def __init__(self, any_thread: Vote) -> None:
        self._any_thread = any_thread
        self._copies: dict[ir.Value, ir.Value] = {}

    def run(self, op: ir.Operation, active: Value) -> Sequence[Value]:
        if op.name in _COLLECTIVES or _is_harmless(op):
            return self._copy(op)
        if not find(op, *_COLLECTIVES):
            return self._guarded(op, active)
        if op.name == "scf.if":
            return self._if(op, active)
        if op.name == "scf.while":
            return self._while(op, active)
        raise op_error(op, "cannot hold a shuffle that goes through workgroup memory")

    def _guarded(self, op: ir.Operation, active: Value) -> Sequence[Value]:
        if len(op.results):
            return cond(active, lambda: self._copy(op), _placeholders(op))
        with when(active):
            return self._copy(op)

    def _if(self, op: ir.Operation, active: Value) -> Sequence[Value]:
        (condition,) = self._operands(op)
        branches = [
            self._region(region, [], _both(active, taken)) if len(region.blocks) else []
            for region, taken in zip(op.regions, (condition, ~condition), strict=True)
        ]
        return [select(condition, *pair) for pair in zip(*branches, strict=True)]

    def _while(self, op: ir.Operation, active: Value) -> Sequence[Value]:
        """Copies a loop so that all threads make every trip.

        Each keeps what its own last test gave.
        """
        test, body = op.regions
        State = tuple[Value, Value, Sequence[Value], Sequence[Value]]
        initial: State = (active.like(True), active, self._operands(op), _placeholders(op))

        @while_loop(lambda state: state[0], initial=initial)
        def final(state: State) -> State:
            _, inside, arguments, results = state
            holds, *passed = self._region(test, arguments, inside)
            results = [select(inside, *pair) for pair in zip(passed, results, strict=True)]
            stays = _both(inside, holds)
            following = self._region(body, results, stays)
            return self._any_thread(stays), stays, following, results

        return final[3]

    def _region(self, region: ir.Region, arguments: Sequence[Value], active: Value) -> list[Value]:
        """Copies a region, and returns the operands of its terminator."""
        (block,) = region.blocks
        self._map(block.arguments, arguments)
        *ops, terminator = (op.operation for op in block.operations)
        for op in ops:
            with op.location:
                self._map(op.results, self.run(op, active))
        return self._operands(terminator)

    def _copy(self, op: ir.Operation) -> list[Value]:
        copy = op.clone().operation
        for user in walk(copy):
            for at, operand in enumerate(user.operands):
                if operand in self._copies:
                    user.operands[at] = self._copies[operand]
        return list(map(Value, copy.results))

    def _map(self, originals: Sequence[ir.Value], copies: Sequence[Value]) -> None:
        self._copies.update(zip(originals, (copy.handle for copy in copies), strict=True))

    def _operands(self, op: ir.Operation) -> list[Value]:
        return [Value(self._copies.get(operand, operand)) for operand in op.operands]


def _is_harmless(op: ir.Operation) -> bool:
    """Returns whether `op` may run on placeholders."""
    return bool(op.name.startswith(_HARMLESS) and not op.name.startswith(_DIVISIONS))


def _both(active: Value, condition: Value) -> Value:
    """Returns `active and condition` as a select: an idle thread's condition may be poison."""
    return select(active, condition, False)


def _placeholders(op: ir.Operation) -> list[Value]:
    """Returns the values that an idle thread has for the results of `op`."""
    return [
        emit("ub.poison", [], type) if isinstance(type, ir.MemRefType) else _zero(type)
        for type in (result.type for result in op.results)
    ]


def _zero(type: ir.Type) -> Value:
    return constant(0, types.signless(type)).reinterpret(type)
