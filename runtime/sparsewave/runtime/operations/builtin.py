"""The operations of `sparsewave.sparse`, over a matrix's own values."""

import math

from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.operation import declare
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.functions import exp, where


@declare("spmv", in_matrix_type=True, x="columns")
def spmv(tracer: Tracer, x: Traced) -> Traced:
    """y[i] = sum over j of A[i, j] * x[j]."""
    return reductions.total(tracer, tracer.entry.value * x[tracer.entry.col])


@declare("spmm", in_matrix_type=True, B="columns width")
def spmm(tracer: Tracer, B: Traced) -> Traced:
    """C[i, :] = sum over j of A[i, j] * B[j, :]."""
    return reductions.total(tracer, tracer.entry.value * B[tracer.entry.col])


@declare("sddmm", is_map=True, in_matrix_type=True, P="rows depth", R="depth columns")
def sddmm(tracer: Tracer, P: Traced, R: Traced) -> Traced:
    """S[i, j] = A[i, j] * (P[i, :] . R[:, j])."""
    entry = tracer.entry
    return entry.value * (P[entry.row] * R[entry.col]).sum(-1)


@declare(
    "attention",
    in_matrix_type=True,
    Q="rows heads? depth",
    K="columns heads? depth",
    V="columns heads? width",
)
def attention(tracer: Tracer, Q: Traced, K: Traced, V: Traced, scale: Traced | None) -> Traced:
    """O[i, :] = sum over j of softmax_j(scale * Q[i, :] . K[j, :]) * V[j, :], for each head."""
    entry = tracer.entry
    query = Q[entry.row]
    if scale is None:  # As an input, so that every depth shares the kernel of an explicit scale.
        scale = tracer.inputs.add("scale", 1 / math.sqrt(query.shape[-1] or 1))
    return reductions.softmax(tracer, ((query * K[entry.col]).sum(-1) * scale, V[entry.col]))


@declare("softmax", is_map=True)
def softmax(tracer: Tracer) -> Traced:
    """S[i, j] = exp(A[i, j]) / sum over k of exp(A[i, k])."""
    return normalized(tracer, tracer.entry.value)


def normalized(tracer: Tracer, score: Traced) -> Traced:
    """Returns an entry's share of its row's softmax. A row of only -inf gives zeros."""
    peak, total = tracer.softmax(score)
    return where(total != 0, exp(score - peak) / total, 0)
