"""Bundles under the mapping `auto`: products, any computation, and rows that vary."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from sparsewave.runtime import Bundle
from sparsewave.tools import bundle as tool
from tests.support import bundles
from tests.support.bundles import (
    COLUMNS,
    DEPTH,
    ROWS,
    assert_close,
    check_spmm,
    launch_by_manifest,
    manifest_of,
    poison,
    program,
    random,
)

BOTH_CHIPS = pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
LANGUAGE = (Path(__file__).parents[2] / "docs/reference/language.md").read_text()
RELAX = (
    "!indices = memref<?xi32>\n!floats = memref<?xf32>\n"
    + re.search(r"func.func @relax.*?^}\n", LANGUAGE, re.DOTALL | re.MULTILINE)[0]
)
VARYING = (
    bundles.spmm_program(8)
    .replace(f"{ROWS + 1}x", "?x")
    .replace(f"{ROWS}x", "?x")
    .replace(f"{COLUMNS}x", "?x")
)
HEADS = f"""
!q = memref<{ROWS}x2x{DEPTH}xf32>
!k = memref<{COLUMNS}x2x{DEPTH}xf32>
func.func @f(%q: !q, %k: !k, %v: !k, %o: !q,
             %offsets: memref<{ROWS + 1}xi32>, %columns: memref<?xi32>) {{
  %scale = arith.constant 0.25 : f32
  sparsewave.attention %offsets, %columns, %q, %k, %v, %scale, %o
      : memref<{ROWS + 1}xi32>, memref<?xi32>, !q, !k, !k, f32, !q
  return
}}"""


PRODUCT = f"""
#csr = #sparse_tensor.encoding<{{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32}}>
#each = affine_map<(i, k) -> (i, k)>
!a = tensor<{ROWS}x{COLUMNS}xf32, #csr>
!x = tensor<{COLUMNS}x8xf32>
!y = tensor<{ROWS}x8xf32>
func.func @layer(%a: !a, %x: !x, %bias: tensor<8xf32>, %y: !y) -> !y {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %product = linalg.matmul ins(%a, %x : !a, !x) outs(%zeros : !y) -> !y
  return %product : !y
}}"""
LAYER = PRODUCT.replace("outs(%zeros", "outs(%y").replace(
    "return %product",
    """%relu = linalg.generic {
    indexing_maps = [#each, affine_map<(i, k) -> (k)>, #each],
    iterator_types = ["parallel", "parallel"]
  } ins(%product, %bias : !y, tensor<8xf32>) outs(%y : !y) {
  ^bb0(%sum: f32, %b: f32, %_: f32):
    %biased = arith.addf %sum, %b : f32
    %positive = arith.maximumf %biased, %zero : f32
    linalg.yield %positive : f32
  } -> !y
  return %relu""",
)


@pytest.fixture
def write(tmp_path):
    return partial(bundles.written, tmp_path)


def skewed(rows, columns):
    """Its rows go to spans, to waves and to whole blocks."""
    lengths = np.minimum(
        np.resize([0, 3, 1, 70, 2, 5, 0, 400, 4, 2, 1, 1, 2, 2500, 1], rows), columns
    )
    mask = np.random.default_rng(rows).permuted(np.arange(columns) < lengths[:, None], axis=1)
    matrix = scipy.sparse.csr_array(random(rows, columns) * mask)
    return matrix, {
        "rowOffsets": matrix.indptr,
        "columnIndices": matrix.indices,
        "values": matrix.data,
    }


@BOTH_CHIPS
@pytest.mark.parametrize("width", [1, 7, 32, 200])
def test_spmm_is_one_launch_over_the_rows(write, chip, width):
    folder = write(bundles.spmm_program(width), chip, "--mapping", "auto")
    [kernel] = manifest_of(folder)["kernels"]
    assert (kernel["sparsewave"]["launch_n"], kernel["workspace_bytes"]) == ("output_rows", 0)
    check_spmm(folder, width=width)


@BOTH_CHIPS
def test_blocks_of_several_rows_balance_skewed_ones(write, chip):
    rows, columns = 4200, 2600
    text = program("spmv", columns, rows).replace(f"{ROWS + 1}x", f"{rows + 1}x")
    folder = write(text, chip, "--mapping", "auto")
    assert manifest_of(folder)["kernels"][0]["sparsewave"]["rows_per_block"] == 4
    matrix, _ = skewed(30, columns)
    matrix.resize(rows, columns)
    buffers = {"rowOffsets": matrix.indptr, "columnIndices": matrix.indices, "values": matrix.data}
    buffers |= {"vector": random(columns), "output": poison(rows)}
    launch_by_manifest(folder, [("spmv", rows)], buffers)
    assert_close(buffers["output"], matrix @ buffers["vector"].astype(float), 1e-4)


@BOTH_CHIPS
def test_rows_and_columns_may_be_known_only_at_launch(write, chip):
    folder = write(VARYING, chip)
    assert Bundle.load(folder, f"emulator:{chip}").launches == [("spmm", None)]
    for rows, columns in ((1, 5), (23, 500)):
        matrix, buffers = skewed(rows, columns)
        buffers |= {"rhs": random(columns, 8), "output": poison(rows, 8)}
        launch_by_manifest(folder, [("spmm", rows)], buffers)
        assert_close(buffers["output"], matrix @ buffers["rhs"].astype(float), 1e-4)


def test_the_loader_checks_sizes_that_vary(write):
    bundle, (_, buffers) = Bundle.load(write(VARYING), "emulator"), skewed(9, 50)
    buffers |= {"rhs": random(50, 8), "output": poison(9, 8)}
    with pytest.raises(ValueError, match=r"output has shape \(9, 8\), but n = 10 needs 10"):
        bundle.launch("spmm", 10, **buffers)
    with pytest.raises(ValueError, match="columnIndices"):
        bundle.launch("spmm", 9, **buffers | {"rhs": random(40, 8)})


def test_any_computation_is_a_bundle(write):
    folder, (matrix, buffers) = write(RELAX), skewed(60, 60)
    x = random(60)
    buffers |= {"arg3": x, "output": poison(60)}
    bundle = Bundle.load(folder, "emulator")
    with pytest.raises(ValueError, match=r"arg3 has shape \(59,\), but n is 60"):
        bundle.launch("compute", 60, **buffers | {"arg3": x[:59]})
    with pytest.raises(ValueError, match="columnIndices"):
        bundle.launch("compute", 60, **buffers | {"columnIndices": matrix.indices + 1})
    bundle.launch("compute", 60, **buffers)
    dense = matrix.toarray()
    assert_close(buffers["output"], np.minimum(x, np.where(dense != 0, dense + x, np.inf).min(1)))


@BOTH_CHIPS
def test_the_attention_operation_is_a_bundle(write, chip):
    stored, buffers = bundles.pattern(0.3)
    q, k, v = random(ROWS, 2, DEPTH), random(COLUMNS, 2, DEPTH), -random(COLUMNS, 2, DEPTH)
    buffers |= {"query": q, "key": k, "value": v, "output": poison(ROWS, 2, DEPTH)}
    launch_by_manifest(write(HEADS, chip), [("compute", ROWS)], buffers)
    weights = np.exp(np.einsum("ihd,jhd->ijh", q.astype(float), k) / 4) * stored[..., None]
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-300)
    assert_close(buffers["output"], np.einsum("ijh,jhd->ihd", weights, v))


@BOTH_CHIPS
@pytest.mark.parametrize("rows", [ROWS, "?"])
def test_a_linalg_product_is_the_application_that_executors_know(write, chip, rows):
    text = PRODUCT.replace(f"<{ROWS}x", f"<{rows}x").replace(
        "fill ins(%zero : f32) outs(%empty", "fill ins(%zero : f32) outs(%y"
    )
    folder = write(text.replace("%empty = tensor.empty() : !y", ""), chip)
    assert manifest_of(folder)["kernels"][0]["sparsewave"]["mapping"] == "auto"
    check_spmm(folder, width=8)


@BOTH_CHIPS
@pytest.mark.parametrize("origin", ["%y", "%zeros"])
def test_a_linalg_layer_is_one_kernel(write, chip, origin):
    (matrix, buffers), start = skewed(ROWS, COLUMNS), random(ROWS, 8)
    buffers |= {"arg1": random(COLUMNS, 8), "arg2": random(8), "output": start.copy()}
    folder = write(LAYER.replace("!x) outs(%y", f"!x) outs({origin}"), chip)
    launch_by_manifest(folder, [("compute", ROWS)], buffers)
    expected = start * (origin == "%y") + matrix @ buffers["arg1"].astype(float) + buffers["arg2"]
    assert_close(buffers["output"], np.maximum(expected, 0))


def test_linalg_takes_the_other_mappings(write):
    check_spmm(write(PRODUCT, "gfx1101", "--mapping", "wave-per-row-tile"), width=8)


def test_fused_attention_takes_auto(write):
    buffers, expected = bundles.attention_case()
    folder = write(
        (bundles.EXPORTED / "attention.mlir").read_text(), "gfx1101", "--fused", "--mapping", "auto"
    )
    launch_by_manifest(folder, [("sparse_attention_fused", ROWS)], buffers)
    assert_close(buffers["output"], expected)


def test_a_mapping_whose_n_is_not_the_rows_warns(write, capsys):
    write(bundles.spmm_program(), "gfx1101", "--mapping", "thread-per-output")
    assert "lrrt's SpMM executor always passes the rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text, flags, message",
    [
        (VARYING, ["--mapping", "wave-per-row-tile"], "only the mapping auto takes output_rows"),
        (RELAX, ["--mapping", "wave-per-row"], "cannot have the mapping 'wave-per-row'; use auto"),
        (VARYING.replace("x8x", "x?x"), [], "have a static shape, but for a first axis"),
        (
            HEADS.replace("%scale = arith.constant 0.25 : f32", "").replace(
                "%o: !q", "%o: !q, %scale: f32"
            ),
            [],
            "use a constant",
        ),
        (PRODUCT.replace("i : dense, j :", "j : dense, i :"), [], "it is not one kernel"),
        (PRODUCT.replace("return %product", "return %y"), [], "return just the result"),
        (
            LAYER.replace("%empty =", "%start = arith.addf %y, %y : !y\n%empty =").replace(
                "!x) outs(%y", "!x) outs(%start"
            ),
            [],
            "no host code",
        ),
        (
            LAYER.replace("%y: !y)", "%y: !y, %s: f32)").replace("%biased, %zero", "%biased, %s"),
            [],
            "use a constant",
        ),
        (PRODUCT.replace("i : dense", "i : compressed"), [], "lrrt passes its matrix as CSR"),
    ],
    ids=["classic", "computation", "width", "scalar", "csc", "result", "start", "floor", "dcsr"],
)
def test_what_cannot_be_bundled_is_named(tmp_path, capsys, text, flags, message):
    (tmp_path / "in.mlir").write_text(text)
    assert (
        tool.main(
            [str(tmp_path / "in.mlir"), "--chip", "gfx1101", "-o", str(tmp_path / "out"), *flags]
        )
        == 1
    )
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda m: m["kernels"][0]["sparsewave"].update(panels=2), "grid"),
        (lambda m: m["kernels"][0]["sparsewave"].update(rows_per_block=2), "one row to a block"),
        (lambda m: m["kernels"][0]["args"].pop(), 'lacks "output"'),
        (lambda m: m["sparsewave"]["buffers"][0].update(kind="output"), "kind"),
        (lambda m: m["sparsewave"]["buffers"][0]["tensor"].update(dynamic_dimensions=[]), "name"),
    ],
)
def test_a_computations_manifest_is_verified(write, change, message):
    manifest = manifest_of(folder := write(RELAX))
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=message):
        Bundle.load(folder, "emulator")
