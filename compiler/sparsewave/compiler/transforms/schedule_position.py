"""Decides who computes which position of a `position_reduce`."""

from dataclasses import dataclass

from sparsewave.compiler.codegen.options import PositionSchedule
from sparsewave.compiler.codegen.positions import schedule_reduce
from sparsewave.compiler.dialect.positions import PositionReduce
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.rewriting import rewrite


@dataclass(frozen=True, kw_only=True)
class SchedulePosition(PositionSchedule, Pass):
    """Rewrites position_reduce as position_parallel and its kin, whatever operator it came from.

    With the default options the result is, in outline:

        sparsewave.position_parallel len(out) mapping = "thread" { out[worker] = 0 }
        sparsewave.position_parallel (upper - lower) mapping = "thread" {
          sparsewave.position_for %worker in %lower to %upper by 1 { out[key] += value }
        }
    """

    name = "schedule-sparsewave-position"
    nests = True

    def run(self, module: ir.Operation) -> None:
        rewrite(module, [PositionReduce], lambda op: schedule_reduce(op, self))
