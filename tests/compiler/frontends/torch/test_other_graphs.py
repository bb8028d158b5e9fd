"""Each change to an exported graph gets an error that names the operation or the operand."""

import pytest

from sparsewave.compiler import CompileError
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.frontends.torch.passes import (
    ConvertTorchSparseAttention,
    ConvertTorchToSparseWave,
)
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.manager import run
from tests.support.bundles import EXPORTED

SPMM, ATTENTION = ((EXPORTED / f"{name}.mlir").read_text() for name in ("spmm", "attention"))
CSR = (
    "#sparse_tensor.encoding<{ map = (d0, d1) -> (d0 : dense, d1 : compressed), "
    "posWidth = 32, crdWidth = 32 }>"
)
RETURN = '    "func.return"'


def refusal(text, conversion):
    with new_context(), pytest.raises(CompileError) as caught:
        run([conversion()], parse(text))
    assert caught.value.position is not None
    return caught.value.message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "_sparse_mm",
            "mm",
            "must come from 'torch.aten._sparse_mm', but comes from 'torch.aten.mm'",
        ),
        (f",{CSR}", "", "operand 'sparse' must be in CSR, but is dense"),
        ("d0 : dense, d1 : compressed", "d1 : dense, d0 : compressed", "'sparse' must be in CSR"),
        ("d1 : compressed", "d1 : compressed(nonunique)", "'sparse' must be in CSR"),
        (CSR, "#absent", "undefined alias '#absent'"),
        (CSR, "#sparse_tensor.encoding<{}>", "a sparse tensor encoding needs a 'map'"),
        ("[29,4],f32", f"[29,4],f32,{CSR}", "operand 'dense' must be dense"),
        ("[37,4],f32", f"[37,4],f32,{CSR}", "operand 'result' must be dense"),
        ("[37,29]", "[?,29]", "operand 'sparse' must be a tensor of rank 2 with a static shape"),
        ("[29,4]", "[2,29,4]", "operand 'dense' must be a tensor of rank 2"),
        ("[29,4]", "*", "operand 'dense' must be a tensor of rank 2"),
        ("29", str(2**31), "must have sizes that i32 indices reach"),
        ("f32", "si32", "must hold one of f16, bf16, f32, f64"),
        ("[29,4]", "[28,4]", "operand 'dense' must be 29x4xf32, but is 28x4xf32"),
        ("[29,4],f32", "[29,4],f64", "operand 'dense' must be 29x4xf32"),
        ("[37,4]", "[37,5]", "operand 'result' must be 37x4xf32"),
        (RETURN, f'"torch.aten.relu_"() : () -> ()\n{RETURN}', "'torch.aten.relu_' op is not part"),
        ('"torch.operator"', 'torch.operator "x"', "Torch is read in generic form"),
    ],
    ids=lambda text: text[:24],
)
def test_spmm(old, new, message):
    assert message in refusal(SPMM.replace(old, new), ConvertTorchToSparseWave)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.000000e+00", "1.0", "'torch.aten.sparse_sampled_addmm' op operand 'beta' must be 0"),
        ('%4 = "torch.constant.float"', '%4 = "torch.aten.item"', "'alpha' must be a constant"),
        ("(%9, %10, %11)", "(%9, %0, %11)", "operand 'dim' must be 1, but is 0"),
        ("value = 1 : i64", "value = 3 : i64", "must be an axis of a matrix, but is 3"),
        ("(%arg2, %0, %1)", "(%arg2, %1, %1)", "operand 'dim1' must differ from 'dim0'"),
        ('%11 = "torch.constant.none"', '%11 = "torch.prim.dtype"', "'dtype' must be None"),
        ('%6 = "torch.constant.none"', '%6 = "torch.prim.layout"', "'layout' must be None"),
        ("_sparse_softmax", "_sparse_log_softmax", "comes from 'torch.aten._sparse_log_softmax"),
        ("aten.transpose.int", "aten.reshape", "'mat2' must come from 'torch.aten.transpose.int'"),
        ("aten.transpose.int", "aten.t", "'torch.aten.t' op must take (self), but takes 3"),
        ("[29,16]", "[29,15]", "operand 'self' must be 29x16xf32"),
        ("[37,16]", "[36,16]", "operand 'mat1' must be 37x16xf32"),
    ],
    ids=lambda text: text[:24],
)
def test_attention(old, new, message):
    assert message in refusal(ATTENTION.replace(old, new), ConvertTorchSparseAttention)


def test_each_pass_refuses_the_other_s_graph():
    assert "but comes from 'torch.aten._sparse_softmax.int'" in refusal(
        ATTENTION, ConvertTorchToSparseWave
    )
    assert "must come from 'torch.aten._sparse_softmax.int'" in refusal(
        SPMM, ConvertTorchSparseAttention
    )
