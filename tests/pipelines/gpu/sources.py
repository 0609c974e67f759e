"""Writing sources with encodings, and packing arrays as numpy would."""

import json
import re
from typing import NamedTuple

import numpy as np

import tcomp
from tests.harness import cli

MATERIALIZE = "--iree-codegen-materialize-device-encoding"
MATMUL = ("(m, n, k) -> (m, k)", "(m, n, k) -> (k, n)", "(m, n, k) -> (m, n)")


class Layout(NamedTuple):
    """IREE's five fields."""

    axes: list
    tiles: list
    order: list
    split: list
    permutation: list

    def __str__(self):
        split = ", ".join(listed(f'["Internal", {n} : i16]' for n in sizes) for sizes in self.split)
        return (
            "#iree_encoding.layout<[#iree_gpu.gpu_encoding_resolver<configuration = "
            f"{{encoding_info = {{innerDimsPos = {self.axes}, innerTileSizes = {self.tiles}, "
            f"outerDimsPerm = {self.order}, "
            f"swizzle = {{expandShape = [{split}], permutation = {self.permutation}}}}}}}>]>"
        )

    def pack(self, x, padding=0):
        """By pad, reshape and transpose."""
        tile = dict(zip(self.axes, self.tiles, strict=True))
        widths = [(0, -size % tile.get(axis, 1)) for axis, size in enumerate(x.shape)]
        x = np.pad(x, widths, constant_values=padding) if widths else x
        names, shape = [], []
        for axis, size in enumerate(x.shape):
            factors = self.split[self.axes.index(axis)] if axis in tile else []
            names += [axis, *((axis, i) for i in range(len(factors)))]
            shape += [size // tile.get(axis, 1), *factors]
        inner = [(a, i) for a, s in zip(self.axes, self.split, strict=True) for i in range(len(s))]
        wanted = [*self.order, *(inner[position] for position in self.permutation)]
        return x.reshape(shape).transpose([names.index(name) for name in wanted]).copy()


def listed(items):
    return f"[{', '.join(map(str, items))}]"


def maps(*written):
    return listed(f"affine_map<{each}>" for each in written)


def tensor(shape, element="f32", encoding=None):
    return f"tensor<{'x'.join([*map(str, shape), element])}{f', {encoding}' if encoding else ''}>"


def encoding(operand, types=("f32",) * 3, indexing=MATMUL, sizes=None):
    return (
        f"#iree_encoding.encoding<operand_index = {operand}, op_type = matmul, "
        f"element_types = {listed(types)}, user_indexing_maps = {maps(*indexing)}"
        f"{f', iteration_sizes = {listed(sizes)}' if sizes else ''}>"
    )


def function(arguments, body, results, attributes=""):
    """The arguments are %arg0 and so on, and the results %r0 and so on."""
    types = ", ".join(results)
    return (
        f"func.func @main({', '.join(f'%arg{i}: {t}' for i, t in enumerate(arguments))}) "
        f"-> ({types}) {attributes} {{\n{body}\n"
        f"return {', '.join(f'%r{i}' for i in range(len(results)))} : {types}\n}}\n"
    )


def set_encoding(shape, element, encoded, attributes=""):
    plain, packed = tensor(shape, element), tensor(shape, element, encoded)
    body = f"%r0 = iree_encoding.set_encoding %arg0 : {plain} -> {packed}"
    return function([plain], body, [packed], attributes)


def matmul(lhs, rhs, acc, attributes=""):
    body = f"%r0 = linalg.matmul ins(%arg0, %arg1 : {lhs}, {rhs}) outs(%arg2 : {acc}) -> {acc}"
    return function([lhs, rhs, acc], body, [acc], attributes)


def generic(inputs, outputs, indexing, body, kinds=None):
    """A function of one generic. Its body has %x0, ... and %o0, ..., and ends in its yield."""
    elements = [re.match(r"tensor<(?:\d+x)*(\w+)", t)[1] for t in (*inputs, *outputs)]
    names = [*(f"%x{i}" for i in range(len(inputs))), *(f"%o{i}" for i in range(len(outputs)))]
    kinds = kinds or ["parallel"] * len(re.findall(r"\w+", indexing[0].partition("->")[0]))
    ins = f"ins({', '.join(f'%arg{i}' for i in range(len(inputs)))} : {', '.join(inputs)})"
    text = "".join(f"%e{i} = tensor.empty() : {t}\n" for i, t in enumerate(outputs)) + (
        f"{', '.join(f'%r{i}' for i in range(len(outputs)))} = linalg.generic "
        f"{{indexing_maps = {maps(*indexing)}, iterator_types = {json.dumps(kinds)}}} "
        f"{ins if inputs else ''} "
        f"outs({', '.join(f'%e{i}' for i in range(len(outputs)))} : {', '.join(outputs)}) {{\n"
        f"^bb0({', '.join(map(': '.join, zip(names, elements, strict=True)))}):\n"
        f"{body} : {', '.join(elements[len(inputs) :])}\n}} -> ({', '.join(outputs)})"
    )
    return function(inputs, text, outputs)


def opt(directory, text, *flags):
    (path := directory / "source.mlir").write_text(text)
    outcome = cli("opt", path, *flags)
    assert outcome.status == 0, outcome.err
    return outcome.out


def run(text, *arrays, strict=False, **options):
    return tcomp.compile(tcomp.parse(text), **options).run(*arrays, strict=strict)


def whole(random, shape, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact in any order."""
    return random.integers(-4, 5, shape).astype(dtype)
