"""Judges a peer's output."""

import math

import ml_dtypes
import numpy as np

from sparsewave.benchmarks.problem import Problem
from sparsewave.runtime import checking
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.checking import WrongResultError

HUGE_BYTE = 0x7B
"""Poison for peers, which may read it: a float of any type that is made of these is finite."""


class Checker(checking.Checker):
    def check_peer(self, problem: Problem, output: DeviceArray) -> None:
        """Half of the digits are enough: a peer must not be ruled out for rounding more."""
        sample = self._fetch(problem, output)
        if problem.operation.name == "sddmm":  # Peers sample the product and do not scale it.
            sample = sample.astype(np.float64) * problem.matrix.csr.values[problem.checked]
        error = np.abs(sample - problem.expected.exact)
        share = math.sqrt(ml_dtypes.finfo(output.dtype).eps)
        if wrong := np.count_nonzero(error > share * problem.expected.magnitude):
            raise WrongResultError(f"{wrong:,} of {error.size:,} sampled elements are wrong")
