"""From a torch.nn.Module to an HSACO bundle, which is then run and compared with PyTorch.

pip install '.[torch-mlir]'
python examples/torch_to_bundle.py attention.bundle --chip gfx1101
"""

import argparse
import subprocess
import sys

import numpy as np
import torch

from sparsewave.runtime import Bundle
from sparsewave.torch_export import import_torch_program, render_generic_torch_mlir

ROWS, KEYS, DEPTH, WIDTH = 37, 29, 16, 8


class SparseAttention(torch.nn.Module):
    def forward(self, mask, query, key, value):
        scores = torch.sparse.sampled_addmm(mask, query, key.T, beta=0, alpha=DEPTH**-0.5)
        return torch.sparse.mm(torch.sparse.softmax(scores.to_sparse(), 1), value)


def write_bundle(module, inputs, folder, chip):
    """Only the inputs' shapes and types are compiled in, not the mask's pattern."""
    program = torch.export.export(module, inputs)
    text = render_generic_torch_mlir(import_torch_program(program))
    tool = [sys.executable, "-m", "sparsewave.tools.bundle"]  # The command sparsewave-bundle.
    written = subprocess.run([*tool, "-", "--chip", chip, "-o", folder], input=text, text=True)
    if written.returncode:
        sys.exit(written.returncode)


def run_bundle(folder, mask, query, key, value):
    bundle = Bundle.load(folder)
    on_host = {
        "rowOffsets": mask.crow_indices().int(),
        "columnIndices": mask.col_indices().int(),
        "maskValues": mask.values(),
        "query": query,
        "transposedKey": key.T,
        "value": value,
        "scores": torch.empty_like(mask.values()),
        "rowMaximum": torch.empty(ROWS),
        "rowSum": torch.empty(ROWS),
        "output": torch.empty(ROWS, WIDTH),
    }
    buffers = {name: bundle.to_device(tensor.numpy()) for name, tensor in on_host.items()}
    for name, n in bundle.launches:
        bundle.launch(name, n, **buffers)
    return buffers["output"].to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the bundle to write")
    parser.add_argument("--chip", default="gfx1101")
    flags = parser.parse_args()

    torch.manual_seed(0)
    mask = (torch.rand(ROWS, KEYS) < 0.1).float().to_sparse_csr()
    inputs = (mask, torch.randn(ROWS, DEPTH), torch.randn(KEYS, DEPTH), torch.randn(KEYS, WIDTH))
    module = SparseAttention()

    write_bundle(module, inputs, flags.folder, flags.chip)
    output, expected = run_bundle(flags.folder, *inputs), module(*inputs).numpy()
    np.testing.assert_allclose(output, expected, rtol=1e-5, atol=1e-5)
    print(f"{flags.folder} matches PyTorch within {np.abs(output - expected).max():.1e}")


if __name__ == "__main__":
    main()
