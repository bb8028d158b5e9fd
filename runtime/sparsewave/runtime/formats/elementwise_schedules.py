"""The schedule for work in which nothing is shared: scalar maps, and epilogues by themselves."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats import csr
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.indices import inverse_of, rows_of
from sparsewave.runtime.execution.plan import Packing, Plan, Step
from sparsewave.runtime.formats import mappings
from sparsewave.runtime.formats.schedule import Schedule, Settings
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload


@dataclass(frozen=True)
class Elementwise(Schedule):
    """A thread computes one element of the result. A map reads COO, to search for no row."""

    threads: int = mappings.DEFAULT_BLOCK_SIZE

    @property
    def block_size(self) -> int:
        return self.threads

    def settings(self) -> Settings:
        return {"block_size": self.threads}

    def registers(self, workload: Workload) -> int:
        return len(workload.computation.operands)

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        [request] = self.requests(workload, structure.target)
        is_map = workload.computation.kind is Kind.MAP
        packing = structure.packed("coo", lambda: _coordinates(structure)) if is_map else None
        return Plan("elementwise", (), (Step(request, packing),))

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        computation = workload.computation
        if computation.kind is not Kind.MAP:
            yield mappings.request(workload, target, "thread-per-row", self.threads)
            return
        # The coordinates are listed by entry number, so that results are stored in order.
        storage = csr.operands(computation, workload.types._replace(is_renumbered=False), "rows")
        yield Request.to_compute(computation, "chunks", self.settings(), storage, target)


def supports(workload: Workload) -> bool:
    computation = workload.computation
    return workload.is_scalar if computation.kind is Kind.MAP else not computation.terms


def choose(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    return Elementwise(), ["the results share no work, so each thread computes one"]


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    return catalog(workload, structure.target, for_tuner=True)


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    yield Elementwise()
    yield from map(Elementwise, (128, 512) if for_tuner else ())


def _coordinates(structure: Structure) -> Packing:
    setup = structure.setup
    arrays = {
        "rows": rows_of(setup, structure.offsets, structure.nnz),
        "columns": structure.columns,
    }
    if structure.entries:
        positions = inverse_of(setup, structure.entries)
        arrays = {name: setup.gather(array, positions) for name, array in arrays.items()}
    return Packing(arrays)
