"""What can be tuned: an operation, with the shapes that its planner is told."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Request
from sparsewave.runtime import planning, signatures
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import segment_candidates
from sparsewave.runtime.planning.candidates import Candidate

_PLAIN = {"alpha": 1.0, "beta": 0.0}


@dataclass(frozen=True)
class Task:
    signature: signatures.Signature
    offer: Callable[..., Iterable[Candidate]]
    options: tuple[int, ...]
    """What `offer` takes after the matrix and the target."""
    row_shapes: Mapping[str, tuple[int, ...]]
    """Each dense operand's shape, but for its first axis."""
    scalars: Mapping[str, float]

    def candidates(self, csr: Csr, target: Target) -> list[Candidate]:
        """The default first, and none twice."""
        distinct: dict[object, Candidate] = {}
        for candidate in self.offer(csr, target, *self.options):
            distinct.setdefault(frozenset(candidate.settings.items()), candidate)
        return list(distinct.values())


def spmv() -> Task:
    return Task(signatures.SPMV, planning.spmv.candidates, (), {"x": (), "y": ()}, _PLAIN)


def spmm(width: int, aligned: bool = True) -> Task:
    shapes = {"b": (width,), "c": (width,)}
    return Task(signatures.SPMM, segment_candidates.of_spmm, (width, aligned), shapes, _PLAIN)


def sddmm(depth: int, aligned: bool = True) -> Task:
    shapes = {"lhs": (depth,), "rhs": (depth,), "out": ()}
    return Task(signatures.SDDMM, segment_candidates.of_sddmm, (depth, aligned), shapes, _PLAIN)


def attention(heads: int, depth: int, width: int, aligned: bool = True) -> Task:
    scored, summed = (heads, depth), (heads, width)
    shapes = {"query": scored, "key": scored, "value": summed, "output": summed}
    scalars = {**_PLAIN, "scale": (depth or 1) ** -0.5}
    options = heads, depth, width, aligned
    return Task(signatures.ATTENTION, segment_candidates.of_attention, options, shapes, scalars)


def catalog(target: Target) -> Iterator[Request]:
    """Every request that a candidate can make."""
    yield from planning.spmv.candidate_catalog(target)
    yield from segment_candidates.catalog(target)
