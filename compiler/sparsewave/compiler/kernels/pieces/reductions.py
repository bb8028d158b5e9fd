"""Ways to combine many values into one."""

import math
import operator
from typing import NamedTuple

from sparsewave.compiler.ir.builder.lanes import Combiner
from sparsewave.compiler.ir.builder.values import maximum


class Reduction(NamedTuple):
    combine: Combiner
    identity: float


SUM = Reduction(operator.add, 0)
MAX = Reduction(maximum, -math.inf)
REDUCTIONS = {"sum": SUM, "max": MAX}
