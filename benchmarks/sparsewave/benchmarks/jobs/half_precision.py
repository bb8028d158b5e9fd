"""Masked attention and a pruned layer in float16, against peers that use the matrix units."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import sparsewave.torch as sw
from sparsewave import sparse
from sparsewave.benchmarks import masks, suite
from sparsewave.benchmarks.jobs.job import Contender, Job, Scene, seconds_of
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.tuning.samples import WrongResultError

_HEADS, _DEPTH, _LAYER = 16, 64, 8192
_CALLS = 20
"""One call is shorter than the host's wait for it, so a GPU's turn has several."""
_FLEX_BLOCKS = (128, 64, 32)
_FLEX_TILES = ("BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2")

MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def masked_attention(scene: Scene) -> Iterator[Job]:
    """The suite's masks. Both sides keep their form of the mask, as a model's layers do."""
    place, tokens = scene.torch_device, masks.token_count(scene.shrink)
    for name in (source.name for source in scene.sources if source.name in masks.MASKS):
        on_device = partial(torch.as_tensor, device=place)
        attends = masks.MASKS[name](suite.generator_of(name), tokens, on_device)
        for has_gradients in (False, True):
            yield _attention_job(scene, name, attends, tokens, has_gradients)


def pruned_layer(scene: Scene) -> Iterator[Job]:
    """Sets the library's product, and then `SparseLinear`, against the dense product."""
    place, size = scene.torch_device, max(round(_LAYER / scene.shrink**0.5) // 8, 1) * 8
    torch.manual_seed(0)
    for kept in (0.5, 0.3):
        weight = (torch.randn(size, size) * (torch.rand(size, size) < kept)).half()
        layer = sw.nn.SparseLinear(weight)
        offsets, columns, values = (t.numpy() for t in (layer.offsets, layer.columns, layer.values))
        A = sparse.upload_csr(offsets, columns, values, (size, size), device=scene.device.name)
        weight, layer = weight.to(place), layer.to(place)
        for tokens in (1, 16, 512):
            x = torch.randn(size, tokens, device=place).half()
            sides = {
                "A pruned layer": _products(scene, A, weight, x),
                "SparseLinear": _layers(scene, layer, weight, x.T.contiguous()),
            }
            for title, (ours, peer) in sides.items():
                name = f"{title}, {_CALLS} times, at {tokens} token{'s' * (tokens > 1)}"
                yield Job(name, f"{size}², {kept:.0%} kept", ours, "The dense product", peer)


def _products(scene: Scene, A: sparse.SparseMatrix, weight: Tensor, x: Tensor) -> list[Contender]:
    """Returns the sparse product and the dense one, of features x tokens."""
    out = torch.empty_like(x)
    product, shape = (sparse.spmv, (len(x),)) if x.size(1) == 1 else (sparse.spmm, x.shape)
    # The emulator takes the host's memory as NumPy's arrays.
    ours_x, ours_out = (
        each.view(shape) if each.is_cuda else each.view(shape).numpy() for each in (x, out)
    )
    calls = partial(product, A, ours_x, out=ours_out), partial(torch.mm, weight, x, out=out)
    check = partial(_check_output, out, weight.float() @ x.float())
    return [_repeated(scene, call, check) for call in calls]


def _layers(scene: Scene, layer: torch.nn.Module, weight: Tensor, x: Tensor) -> list[Contender]:
    """Returns the sparse layer and the dense one, on tokens x features."""
    expected = x.float() @ weight.float().T
    calls = partial(layer, x), partial(torch.nn.functional.linear, x, weight)
    return [_repeated(scene, call, lambda y: _compare([y], [expected])) for call in calls]


def _attention_job(
    scene: Scene, name: str, attends: masks.Predicate, tokens: int, has_gradients: bool
) -> Job:
    place, heads = scene.torch_device, max(_HEADS // scene.shrink, 1)
    torch.manual_seed(0)
    *operands, gradient = torch.randn(4, tokens, heads, _DEPTH, device=place).half()

    def mask_mod(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return attends(query, key)

    def step(
        attend: Callable[..., Tensor], arrange: Callable[[Tensor], Tensor]
    ) -> Callable[[], Any]:
        """Returns a call on operands in the layout that `attend` takes."""
        *own, own_gradient = (arrange(each).clone() for each in (*operands, gradient))
        own = [each.requires_grad_(has_gradients) for each in own]

        def call() -> list[Tensor]:
            out = attend(*own)
            return [out, *(torch.autograd.grad(out, own, own_gradient) if has_gradients else ())]

        return call

    numbers = torch.arange(tokens, device=place)
    dense = partial(
        torch.nn.functional.scaled_dot_product_attention,
        attn_mask=attends(numbers[:, None], numbers),
    )
    first_head = [each[0] for each in step(dense, lambda each: each[None, :, 0].float())()]

    graph = sw.Graph.from_mask(mask_mod, tokens, tokens, place)
    ours = _repeated(
        scene,
        step(partial(sw.attention, graph), _heads_first),
        lambda found: _compare([each[0, 0] for each in found], first_head),
    )
    title = f"Masked attention, {_CALLS} times{', forward and backward' * has_gradients}"
    if not isinstance(scene.device, Gpu):
        return Job(title, name, ours)
    timed = []
    for size, attend in _flex_attentions(mask_mod, tokens, place):
        peer = _repeated(
            scene,
            step(attend, _heads_first),
            lambda found: _compare([each[0, 0] for each in found], first_head),
        )
        try:
            timed.append((min(seconds_of(peer, scene.device) for _ in range(3)), peer))
        except BackendCompilerFailed:
            warnings.warn(
                f"FlexAttention does not compile in blocks of {size} for: {title}", stacklevel=1
            )
    _, best = min(timed, key=lambda each: each[0])
    return Job(title, name, ours, "FlexAttention at its best block size", best)


def _heads_first(tensor: Tensor) -> Tensor:
    return tensor.transpose(0, 1)[None].contiguous()


def _flex_attentions(
    mask_mod: MaskMod, tokens: int, place: str
) -> Iterator[tuple[int, Callable[..., Tensor]]]:
    torch.compiler.reset()  # Otherwise the masks would pass the limit on recompiling.
    compiled = torch.compile(flex_attention, dynamic=False, fullgraph=True)
    for size in _FLEX_BLOCKS:
        blocks = create_block_mask(mask_mod, None, None, tokens, tokens, place, BLOCK_SIZE=size)
        tiles = dict.fromkeys(_FLEX_TILES, size) if size < _FLEX_BLOCKS[0] else None
        yield size, partial(compiled, block_mask=blocks, kernel_options=tiles)


def _repeated(scene: Scene, call: Callable[[], Any], check: Callable[[Any], None]) -> Contender:
    def run() -> Any:
        for _ in range(_CALLS - 1 if isinstance(scene.device, Gpu) else 0):
            call()
        return call()

    return Contender(run, check)


def _check_output(out: Tensor, expected: Tensor, _: object) -> None:
    _compare([out], [expected])
    out.fill_(torch.nan)  # The other side gets no credit for it.


def _compare(results: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    for found, wanted in zip(results, expected, strict=True):
        if not torch.allclose(found.float(), wanted, 0.01, 0.01 * wanted.abs().max().item()):
            raise WrongResultError("a result differs from the dense one in float32")
