"""Run as a program, this file is one of the processes."""

import os
import subprocess
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from tests.support.torch_cases import CASES, edges

GRAPHS = {
    "sum": edges([20, 1, 0, 4, 6, 9], 6).graph,
    "max": edges([3, 0, 2, 5], 3).graph,
    "mean": edges([0, 7], 2).graph,  # One process gets no rows.
}


def product_and_gradients(spmm, reduce, columns=slice(None), entries=slice(None)):
    x, values = CASES[reduce].operands(GRAPHS[reduce], 2, 2, batch=(2,))
    x, values = x[:, columns], values[:, entries]
    y = spmm(x, values, reduce=reduce)
    return [y.detach(), *torch.autograd.grad(y.sin().sum(), (x, values))]


def aggregation_and_gradients(aggregate, rows=slice(None), entries=slice(None)):
    """It indexes x by both row and col, and uses the entries' numbers."""
    x, values = CASES["sum"].operands(GRAPHS["sum"], 2, 2)
    x, values, whole = x[rows], values[entries], torch.ones(2).double().requires_grad_()
    y = aggregate(
        lambda e, x, v, w: (x[e.col] - w * x[e.row]) * v[e.index] * (e.row - e.col + e.index),
        *(x, values, whole),
        epilogue=lambda total, row, *_: total / (row + 1),
    )
    return [y.detach(), *torch.autograd.grad(y.sin().sum(), (x, values, whole))]


def check_that_both_notice_a_difference(rank):
    graph = edges([49, 51], 2).graph
    shard = sw.ShardedGraph(graph)
    assert shard.rows == slice(rank, rank + 1)
    x = torch.ones(1, 2)
    products = [shard.spmm(x.clone().requires_grad_()) for _ in range(2)]
    other = sw.ShardedGraph(edges([51, 49], 2).graph)
    for call, message in (
        (lambda: (shard, other)[rank].spmm(x), "digest"),
        (lambda: shard.spmm(x, reduce=("sum", "max")[rank]), "the sum .* the max"),
        (lambda: sw.ShardedGraph(edges([49 + rank, 51 - rank], 2).graph), "digest"),
        (lambda: shard.spmm(x.bfloat16() if rank else x.half()), "float16.*1 .*bfloat16"),
        (lambda: shard.spmm(x[:, rank:]), r"\(rows, 2\).*\(rows, 1\)"),
        (lambda: shard.spmm(x.expand(1 + rank, 2)), r"1 rows, not .* \(2, 2\)"),
        (lambda: shard.spmm(x.clone().requires_grad_(rank == 0)), "a gradient.*no gradient"),
        (lambda: products[rank].sum().backward(), "gradient of sharded product"),
        (lambda: shard.aggregate(lambda e, x: x[e.col], x[rank:]), r"x must have .* 1 rows"),
        (lambda: shard.spmm(x.to_sparse()), "^x must be dense"),
        (lambda: sw.ShardedGraph(graph, [0, 1]), "must be a process group"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def work(rank, folder):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(minutes=2), world_size=2, rank=rank
    )
    check_that_both_notice_a_difference(rank)
    found = {}
    for reduce, graph in GRAPHS.items():
        shard = sw.ShardedGraph(graph)
        spmm = torch.compile(shard.spmm, backend="eager") if reduce == "max" else shard.spmm
        results = product_and_gradients(spmm, reduce, shard.columns, shard.entries)
        found[reduce] = (*results, shard.entries)
    shard = sw.ShardedGraph(GRAPHS["sum"])
    found["aggregate"] = aggregation_and_gradients(shard.aggregate, shard.rows, shard.entries)
    torch.save(found, f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_give_what_one_does(tmp_path):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ["PYTHONPATH"]])
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    expected = {
        reduce: product_and_gradients(lambda *a, g=graph, **k: sw.spmm(g, *a, **k), reduce)
        for reduce, graph in GRAPHS.items()
    }
    aggregated = aggregation_and_gradients(partial(sw.aggregate, GRAPHS["sum"]))
    commands = ([sys.executable, __file__, rank, tmp_path] for rank in "01")
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    assert [process.wait() for process in processes] == [0, 0]

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert len(first["sum"][-1]) == len(second["sum"][-1]) == 20
    for reduce, whole in expected.items():
        *dense, of_values, entries = zip(first[reduce], second[reduce], strict=True)
        joined = [torch.cat(shards, dim=1) for shards in dense]
        joined.append(torch.cat(of_values, dim=1)[:, torch.cat(entries).argsort()])
        torch.testing.assert_close(joined, whole)
    *by_row, of_values, of_whole = zip(first["aggregate"], second["aggregate"], strict=True)
    order = torch.cat([first["sum"][-1], second["sum"][-1]]).argsort()
    joined = [*map(torch.cat, by_row), torch.cat(of_values)[order], sum(of_whole)]
    torch.testing.assert_close(joined, aggregated)


def test_it_needs_a_process_group():
    with pytest.raises(ValueError, match="init_process_group"):
        sw.ShardedGraph(GRAPHS["sum"])


if __name__ == "__main__":
    work(int(sys.argv[1]), sys.argv[2])
