"""`torch.sparse.mm` of a CSR matrix."""

from sparsewave.compiler.dialect.products import Spmm
from sparsewave.compiler.frontends.torch.functions import csr, dense, replacement
from sparsewave.compiler.frontends.torch.graph import CsrTensor, Node, TorchGraph


def final_product(graph: TorchGraph) -> Node:
    return graph.result().result_of("torch.aten._sparse_mm", "sparse", "dense")


def dense_sides(product: Node, sparse: CsrTensor) -> tuple[CsrTensor, CsrTensor]:
    """Returns the final product's right operand and result, which must fit its `sparse` one."""
    width = product["dense"].dense_argument().columns
    right = CsrTensor(sparse.columns, width, sparse.element)
    output = CsrTensor(sparse.rows, width, sparse.element)
    product["dense"].check_is(right)
    result = product.graph.result()
    result.check_is(output)
    result.check_dense()
    return right, output


def convert_spmm(graph: TorchGraph) -> None:
    product = final_product(graph)
    sparse = product["sparse"].csr_argument()
    parameters = [*csr(sparse), *map(dense, dense_sides(product, sparse))]
    with replacement(graph, parameters) as (offsets, columns, values, b, c), product.op.location:
        Spmm.build(offsets=offsets, columns=columns, values=values, b=b, c=c)
