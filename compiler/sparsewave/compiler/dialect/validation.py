"""The unstable operation with which the runtime validates CSR arrays that are on a device."""

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.fields import Index, IndexArray, Integer
from sparsewave.compiler.dialect.operation import Operation

_WIDEST_WAVE = 64


class CheckCsr(Operation):
    """Stores each block's validation status, as `bundle.formats.validation` describes it."""

    name = "sparsewave.check_csr"
    stable = False

    offsets = IndexArray()
    columns = IndexArray()
    column_count = Index()
    blocks = Index(minimum=1)
    statuses = IndexArray(output=True)
    block_size = Integer(minimum=_WIDEST_WAVE, maximum=MAX_BLOCK_SIZE)

    def verify(self) -> None:
        checks.power_of_two(self, "block_size")
