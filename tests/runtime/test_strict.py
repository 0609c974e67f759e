"""Strict mode keeps real bytes at real addresses, so that mistakes about them show."""

import dataclasses

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.layout.placement import Space
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.devices.tenstorrent import strict
from tcomp.runtime.devices.tenstorrent.memory import POISON
from tcomp.runtime.execute import KERNELS
from tcomp.targets.tenstorrent import WORMHOLE
from tests.harness import graph_of, normal
from tests.runtime.ttnn_text import free, program, tensor, unary


def result_buffer(source, *arrays):
    (compiled,) = lower(load_ttir(source), Options()).programs
    return strict.Strict(compiled, WORMHOLE).execute(arrays)[compiled.outputs[0].tensor]


def test_tiles_are_dealt_over_the_channels_in_faces_with_poisoned_padding():
    x = normal(40, 40)
    buffer = result_buffer(graph_of(lambda x: -x, x.shape), x)
    tiles = buffer.bytes().view(np.float32).reshape(12, 2, 2, 16, 16)
    np.testing.assert_array_equal(tiles[0, 1, 0], -x[16:32, :16])
    np.testing.assert_array_equal(tiles[1, 0, 0, :, :8], -x[:16, 32:])
    np.testing.assert_array_equal(tiles[2, 0, 1, :8], -x[32:, 16:32])
    assert np.isnan(tiles).sum() == tiles.size - x.size


def test_freed_memory_is_poisoned():
    buffer = result_buffer(graph_of(lambda x: -x, (32, 32)), normal(32, 32))
    argument = buffer.memory.banks[Space.DRAM][0, WORMHOLE.dram_base : buffer.address]
    assert argument.size == 4096
    assert (argument == POISON).all()


def test_a_reshape_that_is_wrongly_taken_for_a_view_gives_wrong_values(monkeypatch):
    graph = graph_of(lambda x: x.reshape(32, 128), (64, 64))
    assert tcomp.check(graph, strict=True)
    monkeypatch.setattr(strict, "is_view", lambda *_: True)
    assert tcomp.check(graph)
    assert not tcomp.check(graph, strict=True)


def sharding(kind, grid, tiled, more=""):
    before = tensor(100, 70, tiled=tiled)
    after = tensor(100, 70, "l1", tiled=tiled, sharding=kind, grid=grid, more=more)
    return program(before, unary("%0", "to_memory_config", "%a", before, after), free("%a", before))


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("kind", "grid", "more", "cores"),
    [
        ("height_sharded", (10, 1), "", range(10)),
        ("width_sharded", (1, 3), "", range(3)),
        ("block_sharded", (2, 2), "", [0, 1, 8, 9]),
        ("block_sharded", (2, 2), ", core_ranges = <[<(3,1), (4,2)>]>", [11, 12, 19, 20]),
    ],
)
def test_shards_are_on_their_cores(kind, grid, more, cores, tiled):
    x = normal(100, 70)
    buffer = result_buffer(sharding(kind, grid, tiled, more), x)
    height, width = buffer.tensor.placement.shards.shape
    for (y, z), core in zip(np.ndindex(grid), cores, strict=True):
        first = buffer.memory.banks[Space.L1][core, buffer.address :].view(np.float32)[0]
        inside = y * height < 100 and z * width < 70
        assert first == x[y * height, z * width] if inside else np.isnan(first)
    np.testing.assert_array_equal(buffer.read(), x)


def test_a_broken_to_memory_config_fails_the_check(monkeypatch):
    name, source = "ttnn.to_memory_config", sharding("block_sharded", (2, 2), True)
    assert tcomp.check(source)
    monkeypatch.setitem(
        KERNELS.maps[0], name, dataclasses.replace(KERNELS[name], function=lambda x: x * 1.1)
    )
    assert not tcomp.check(source)
