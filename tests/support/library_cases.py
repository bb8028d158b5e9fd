"""A small matrix and a vector, and a stand-in for the arrays of other libraries."""

from tests.support.spmv_cases import matrix_with, vector

SIZE = 90
CSR = matrix_with([0, 3, 1, 40, 7, 2] * 15, SIZE, "float32")
X = vector(SIZE, "float32")


class Foreign:
    """Another library's array: it speaks DLPack, and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
