"""`torch.sparse.mm` of a CSR matrix."""

from sparsewave.compiler.dialect.products import Spmm
from sparsewave.compiler.frontends.torch.functions import csr, dense, replacement
from sparsewave.compiler.frontends.torch.graph import Graph, Matrix, Node


def final_product(graph: Graph) -> Node:
    return graph.result().result_of("torch.aten._sparse_mm", "sparse", "dense")


def dense_sides(product: Node, sparse: Matrix) -> tuple[Matrix, Matrix]:
    """The right operand and the result of the final product, which must fit its `sparse` one."""
    width = product["dense"].dense_argument().columns
    right = Matrix(sparse.columns, width, sparse.element)
    output = Matrix(sparse.rows, width, sparse.element)
    product["dense"].check_is(right)
    result = product.graph.result()
    result.check_is(output)
    result.check_dense()
    return right, output


def convert_spmm(graph: Graph) -> None:
    product = final_product(graph)
    sparse = product["sparse"].csr_argument()
    parameters = [*csr(sparse), *map(dense, dense_sides(product, sparse))]
    with replacement(graph, parameters) as (offsets, columns, values, b, c), product.op.location:
        Spmm.build(offsets=offsets, columns=columns, values=values, b=b, c=c)
