"""Layouts as text, and what each core should then hold, worked out with numpy alone."""

from dataclasses import dataclass

import numpy as np

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.devices.tenstorrent.metal import Metal
from tcomp.targets.tenstorrent import WORMHOLE


@dataclass(frozen=True)
class Grid:
    """A tensor of rank 3 in the spelling of 2024. Matrices start `pitch` rows apart."""

    shape: tuple
    grid: tuple = (1, 1)
    tiled: bool = False
    space: str = "l1"
    pitch: int = 0
    transposed: bool = False
    fill: str = "undef"

    def physical(self, array):
        batch, rows, columns = self.shape
        pitch = self.pitch or rows
        spaced = np.full((batch, pitch, columns), np.nan, np.float32)
        spaced[:, :rows] = array
        matrix = spaced.reshape(-1, columns)[: (batch - 1) * pitch + rows]
        return matrix.T if self.transposed else matrix

    @property
    def shard(self):
        extent = self.physical(0).shape
        return [-(-size // count) for size, count in zip(extent, self.grid, strict=True)]

    def __str__(self):
        results = [f"d0 * {self.pitch or self.shape[1]} + d1", "d2"][
            :: -1 if self.transposed else 1
        ]
        height, width = (-(-size // 32) if self.tiled else size for size in self.shard)
        cell = "!tt.tile<32 x 32, f32>" if self.tiled else "f32"
        return (
            f"tensor<{'x'.join(map(str, self.shape))}xf32, #tt.layout<(d0, d1, d2) -> "
            f"({', '.join(results)}), {self.fill}, <{self.grid[0]}x{self.grid[1]}>, "
            f"memref<{height}x{width}x{cell}, #tt.memory_space<{self.space}>>>>"
        )

    def on_core(self, array, y, x):
        """With NaN for padding."""
        height, width = self.shard
        part = self.physical(array)[y * height : (y + 1) * height, x * width : (x + 1) * width]
        return stored(part, self.shard, self.tiled)


def stored(part, shard, tiled):
    sizes = [-(-size // 32) * 32 for size in shard] if tiled else shard
    padding = [(0, size - had) for size, had in zip(sizes, part.shape, strict=True)]
    padded = np.pad(part, padding, constant_values=np.nan)
    if tiled:
        padded = padded.reshape(-1, 2, 16, sizes[1] // 32, 2, 16).transpose(0, 3, 1, 4, 2, 5)
    return padded.ravel()


def chain(*types):
    """A function that takes its argument through `types`. Step i is on lines 2i and 2i + 1."""
    lines = [f"func.func @main(%v0: {types[0]}) -> {types[-1]} {{"]
    for i in range(1, len(types)):
        before, after = types[i - 1 : i + 1]
        lines.append(f"%e{i} = tensor.empty() : {after}")
        lines.append(f'%v{i} = "ttir.to_layout"(%v{i - 1}, %e{i}) : ({before}, {after}) -> {after}')
    return "\n".join([*lines, f"return %v{len(types) - 1} : {types[-1]}", "}\n"])


def result_buffer(text, array):
    (program,) = lower(load_ttir(tcomp.parse(text)), Options()).programs
    return Metal(program, WORMHOLE).execute([array])[program.outputs[0].tensor]


def bank(buffer, number, count):
    memory = buffer.memory.banks[buffer.tensor.placement.space]
    return memory[number, buffer.address : buffer.address + 4 * count].view(np.float32)
