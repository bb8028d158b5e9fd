"""Causal attention in a sliding window, with ALiBi's slopes as parameters, beside dense attention.

With no GPU it takes a few tokens, on the emulator.
"""

import argparse

import torch
from torch import Tensor
from torch.nn import functional as F

import sparsewave.torch as sw

HEADS, FEATURES = 4, 16


def main(argv: list[str] | None = None) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=4096 if device == "cuda" else 64)
    parser.add_argument("--window", type=int, default=16)
    flags = parser.parse_args(argv)
    if min(flags.tokens, flags.window) < 1:
        parser.error("--tokens and --window must be at least 1")

    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, HEADS, flags.tokens, FEATURES, device=device)
    slopes = torch.exp2(-8 * torch.arange(1, HEADS + 1, device=device) / HEADS).requires_grad_()

    def in_window(b: Tensor, h: Tensor, q: Tensor, kv: Tensor) -> Tensor:
        return (q >= kv) & (q - kv < flags.window)

    def alibi(score: Tensor, b: Tensor, h: Tensor, q: Tensor, kv: Tensor) -> Tensor:
        return score - slopes[h] * (q - kv)

    graph = sw.Graph.from_mask(in_window, flags.tokens, flags.tokens, device)
    ours = sw.attention(graph, query, key, value, score_mod=alibi)

    zero, tokens = torch.zeros((), device=device), torch.arange(flags.tokens, device=device)
    indices = zero, torch.arange(HEADS, device=device)[:, None, None], tokens[:, None], tokens
    bias = torch.where(in_window(*indices), alibi(zero, *indices), -torch.inf)
    dense = F.scaled_dot_product_attention(query, key, value, bias[None])

    of_ours, of_dense = (torch.autograd.grad(y.square().mean(), slopes)[0] for y in (ours, dense))
    print(graph)
    print("the slopes' gradient:", of_ours.tolist())
    distance = max((ours - dense).abs().max(), (of_ours - of_dense).abs().max())
    print(f"the largest difference from dense attention: {distance:.1e}")


if __name__ == "__main__":
    main()
