import copy
import random

import pytest

torch = pytest.importorskip("torch")

from torch.nn.utils import prune

from sparsewave.torch.nn import SparseLinear
from tests.support.scale import SCALE
from tests.support.torch_cases import check_pruned_layer


def pruned(seed, amount=0.6):
    torch.manual_seed(seed)
    return prune.random_unstructured(torch.nn.Linear(5, 3).double(), "weight", amount)


@pytest.mark.parametrize("batch", [(), (2, 1), (0,)])
def test_it_gives_and_learns_what_the_dense_layer_does(place, batch):
    dense = pruned(0).to(place)
    x = torch.randn(*batch, 5, dtype=torch.float64, device=place, requires_grad=True)
    with torch.no_grad():
        dense.weight_orig += 1  # As an optimizer's step does.
        layer = SparseLinear.from_dense(dense)
    found, expected = layer(x), dense(x)
    assert found.is_contiguous()
    ours = torch.autograd.grad(found.sin().sum(), (layer.values, layer.bias, x))
    of_weight, *others = torch.autograd.grad(
        expected.sin().sum(), (dense.weight_orig, dense.bias, x)
    )
    torch.testing.assert_close(
        [found, *ours], [expected, of_weight[dense.weight_mask == 1], *others]
    )


@pytest.mark.parametrize(
    "dtype, shape, schedules",
    [
        (torch.float64, (5, 90), {"rowwise"}),
        (torch.bfloat16, (40, 120), {"rowwise", "row windows"}),
    ],
)
def test_tokens_are_read_and_written_in_place(place, dtype, shape, schedules):
    assert check_pruned_layer(shape, 19, dtype, place) == schedules


@pytest.mark.parametrize("seed", range(4 * SCALE))
def test_random_layers(place, seed):
    choose, most = random.Random(seed).choice, 7 if place == "cpu" else 11
    rows, columns, tokens = (2 ** choose(range(2, most)) + choose([-1, 0, 1, 8]) for _ in range(3))
    dtype = [torch.float16, torch.float32, torch.bfloat16, torch.float64][seed % 4]
    check_pruned_layer((rows, columns), tokens, dtype, place, kept=choose([0.1, 0.5, 1]))


@pytest.mark.parametrize("amount", [0.6, 0.2])
def test_loading_takes_the_pattern_too_even_once_compiled(amount, tmp_path):
    layer, other = SparseLinear.from_dense(pruned(0)), pruned(1, amount)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    x = torch.randn(2, 5, dtype=torch.float64)
    torch.testing.assert_close(compiled(x), pruned(0)(x))
    torch.save(SparseLinear.from_dense(other).state_dict(), tmp_path / "layer.pt")
    layer.load_state_dict(torch.load(tmp_path / "layer.pt"))
    for same in (layer, compiled, copy.deepcopy(layer)):
        torch.testing.assert_close(same(x), other(x))


def test_a_pruned_bias_is_read_as_it_is_now():
    dense = prune.l1_unstructured(pruned(0), "bias", 1)
    with torch.no_grad():
        dense.bias_orig += 1
        layer = SparseLinear.from_dense(dense)
    assert torch.equal(layer.bias, dense.bias_orig * dense.bias_mask)


def test_errors_name_their_cause():
    layer = SparseLinear.from_dense(pruned(0))
    with pytest.raises(
        RuntimeError, match="values, offsets, columns, dense_shape load only together"
    ):
        layer.load_state_dict({"values": layer.values + 1}, strict=False)
    with pytest.raises(RuntimeError, match=r"shape \[3, 4\], and not \[3, 5\]"):
        layer.load_state_dict(SparseLinear(torch.eye(3, 4)).state_dict())
    with pytest.raises(ValueError, match=r"\(5, 2\), but in_features is 5"):
        layer(torch.ones(5, 2))
    with pytest.raises(ValueError, match=r"nn\.Linear, not a ReLU"):
        SparseLinear.from_dense(torch.nn.ReLU())
