"""Tensors for the generated linalg programs: their types, and the MLIR that builds them."""

from typing import NamedTuple

import numpy as np

LAYOUTS = {
    "csr": ("dense", "compressed"),
    "dcsr": ("compressed", "compressed"),
    "coo": ("compressed(nonunique)", "singleton"),
    "soa": ("compressed(nonunique)", "singleton(soa)"),
}


def is_float(element):
    return "f" in element


def literal(number, element):
    return str(float(number) if is_float(element) else int(number))


class Encoding(NamedTuple):
    layout: str
    is_transposed: bool
    block: tuple[int, int]
    """Along the tensor's axes."""
    is_column_major: bool
    widths: tuple[int, int]

    def __str__(self):
        axes = list(zip("ij", self.block, strict=True))[:: -1 if self.is_transposed else 1]
        outer = [
            f"{name} floordiv {size} : {level}" if size > 1 else f"{name} : {level}"
            for (name, size), level in zip(axes, LAYOUTS[self.layout], strict=True)
        ]
        inner = [f"{name} mod {size} : dense" for name, size in axes if size > 1]
        levels = ", ".join(outer + inner[:: -1 if self.is_column_major else 1])
        return (
            f"#sparse_tensor.encoding<{{map = (i, j) -> ({levels}), "
            f"posWidth = {self.widths[0]}, crdWidth = {self.widths[1]}}}>"
        )


class Tensor(NamedTuple):
    values: np.ndarray
    element: str
    is_dynamic: bool = False
    encoding: Encoding | None = None

    @property
    def type(self):
        sizes = "".join("?x" if self.is_dynamic else f"{size}x" for size in self.values.shape)
        return f"tensor<{sizes}{self.element}{f', {self.encoding}' if self.encoding else ''}>"

    @property
    def stored(self):
        """Where there is an entry: all over each block that has a nonzero."""
        height, width = self.encoding.block
        blocks = (self.values != 0).reshape(-1, height, self.values.shape[1] // width, width)
        return blocks.any(axis=(1, 3)).repeat(height, axis=0).repeat(width, axis=1)

    def define(self, name):
        """The lines that give `name` this tensor."""
        static = self._replace(is_dynamic=False, encoding=None).type
        numbers = self.values.astype(float if is_float(self.element) else int).tolist()
        conversion = "sparse_tensor.convert" if self.encoding else "tensor.cast"
        return [
            f"{name}_dense = arith.constant dense<{numbers}> : {static}",
            f"{name} = {conversion} {name}_dense : {static} to {self.type}",
        ]

    def empty(self, name):
        sizes = self.values.shape if self.is_dynamic else ()
        lines = [f"{name}_{at} = arith.constant {size} : index" for at, size in enumerate(sizes)]
        operands = ", ".join(f"{name}_{at}" for at in range(len(sizes)))
        return [*lines, f"{name} = tensor.empty({operands}) : {self.type}"]

    def print(self, name):
        """The lines that print `name`, which has this tensor's type, in 64 bits."""
        dense = self._replace(encoding=None)
        wide = dense._replace(element="f64" if is_float(self.element) else "i64")
        lines = []
        if self.encoding:
            lines.append(f"{name}_d = sparse_tensor.convert {name} : {self.type} to {dense.type}")
            name += "_d"
        if wide.element != self.element:
            extend = "arith.extf" if is_float(self.element) else "arith.extsi"
            lines.append(f"{name}_w = {extend} {name} : {dense.type} to {wide.type}")
            name += "_w"
        unranked = f"tensor<*x{wide.element}>"
        return [
            *lines,
            f"{name}_any = tensor.cast {name} : {wide.type} to {unranked}",
            f"func.call @printMemref{wide.element.upper()}({name}_any) : ({unranked}) -> ()",
        ]


def random_encoding(random, blocks=True):
    layout = random.choice(["csr", "csr", "csr", "dcsr", "dcsr", "coo", "soa"])
    has_blocks = blocks and layout == "csr" and random.random() < 0.5
    # MLIR cannot convert to or from blocks that are one column wide.
    block = (random.randint(1, 3), random.randint(2, 3)) if has_blocks else (1, 1)
    widths = random.choice([(0, 0), (32, 32), (64, 16), (16, 8)])
    return Encoding(layout, random.random() < 0.35, block, random.random() < 0.3, widths)
