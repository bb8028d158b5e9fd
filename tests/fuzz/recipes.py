"""What the differential fuzzer draws. It is plain data, so a case can be saved and run again."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np
import scipy.sparse

from sparsewave.bundle.chips import Target
from tests.support.trials import Inputs

VERSION = 1


@dataclass(frozen=True)
class Sample:
    """One case: a structure, the dense sizes, and the order in which waves run."""

    runs: list
    """Each is a row length, and how many rows in a row have it."""
    spare_columns: int = 0
    """Beyond the longest row's length."""
    banded: bool = False
    width: int = 1
    depth: int = 1
    heads: int = 1
    seed: int = 0
    cohorts: int = 1

    @property
    def lengths(self):
        return [length for length, count in self.runs for _ in range(count)]

    @property
    def columns(self):
        return max(self.lengths, default=0) + self.spare_columns


@dataclass(frozen=True)
class Recipe:
    """How to compile one operation, and the cases to run through it."""

    operation: str
    planned: bool
    """Whether a planner schedules it, as for the Python library, or `options` do."""
    chip: str
    wave_size: int
    element: str
    index: str
    layout: str = "dynamic"
    options: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)
    """The operation's, or the planner's options."""
    formula: object = None
    """The region, as `bodies` describes it."""
    samples: tuple = ()

    @property
    def target(self):
        return Target.of(self.chip, self.wave_size)

    def to_json(self):
        return json.dumps({"version": VERSION, **asdict(self)})

    @staticmethod
    def from_json(line):
        fields = json.loads(line)
        if fields.pop("version") != VERSION:
            raise ValueError(f"the cases are not of version {VERSION}; export them again")
        return Recipe(**fields | {"samples": tuple(Sample(**s) for s in fields["samples"])})


@dataclass(frozen=True, kw_only=True)
class SampleInputs(Inputs):
    """Gives the shared cases a sample's structure in place of their own."""

    sample: Sample

    @staticmethod
    def of(recipe, sample):
        random = np.random.default_rng(sample.seed)
        return SampleInputs(recipe.element, recipe.index, recipe.layout, random, sample=sample)

    def matrix(self):
        lengths, columns = self.sample.lengths, self.sample.columns
        matrix = self.sparse(lengths, columns)
        if not self.sample.banded:
            return matrix
        firsts = np.minimum(np.arange(len(lengths)), columns - np.array(lengths, int))
        indices = np.arange(matrix.nnz) + np.repeat(firsts - matrix.indptr[:-1], lengths)
        return scipy.sparse.csr_array((matrix.data, indices, matrix.indptr), shape=matrix.shape)

    def matrices(self, lengths=None):
        yield self.matrix()

    def reals(self, *shape):
        """Numbers that round, for results that are judged by a tolerance."""
        return self.floats(self.random.uniform(-1, 1, shape))
