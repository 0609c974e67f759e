"""Each bank's memory against numpy slices, so that no two mistakes can cancel out."""

import math
import random

import ml_dtypes
import numpy as np
import pytest

from tcomp import Error
from tcomp.layout.access import Copy
from tcomp.layout.banks import gather, scatter
from tcomp.layout.noc import execute_reads, plan_reads
from tcomp.layout.tenstorrent import Storage

PAD = -1


def pad_to(array, multiples):
    widths = [(0, -n % m) for n, m in zip(array.shape, multiples, strict=True)]
    return np.pad(array, widths, constant_values=PAD)


def stored(shard, tiled):
    if not tiled:
        return shard.ravel()
    shard = pad_to(shard, (32, 32))
    faces = shard.reshape(shard.shape[0] // 32, 2, 16, shard.shape[1] // 32, 2, 16)
    return faces.transpose(0, 3, 1, 4, 2, 5).ravel()


def as_matrix(array, pad_each):
    array = np.atleast_2d(array)
    batch = array.reshape(-1, *array.shape[-2:])
    return pad_to(batch, (1, 32 if pad_each else 1, 1)).reshape(-1, array.shape[-1])


def on_grid(matrix, grid, shard, tiled):
    (rows, columns), (height, width) = grid, shard
    whole = pad_to(matrix, (rows * height, columns * width))
    return np.stack(
        [
            stored(whole[y * height : (y + 1) * height, x * width : (x + 1) * width], tiled)
            for y in range(rows)
            for x in range(columns)
        ]
    )


def random_placement(rng, array):
    """A placement, and the memory that numpy says it has."""
    tiled, cores = rng.random() < 0.6, (rng.randint(1, 3), rng.randint(1, 3))
    kind = rng.choice(["even", "even", "height", "width", "block", "interleaved", "interleaved"])
    matrix = as_matrix(array, pad_each=tiled and kind != "even")
    if kind == "interleaved":
        banks, align = rng.choice([1, 5, 12]), rng.choice([1, 8])
        matrix = pad_to(matrix, (1, align))
        pages = stored(matrix, tiled).reshape(-1, 1024 if tiled else matrix.shape[1])
        pages = pad_to(pages, (banks, 1))
        memory = np.stack([pages[bank::banks].ravel() for bank in range(banks)])
        return Storage.interleaved(array.shape, banks, tiled=tiled, align=align), memory
    grid = {"height": (math.prod(cores), 1), "width": (1, math.prod(cores))}.get(kind, cores)
    unit = 32 if tiled and kind != "even" else 1
    shard = [
        math.ceil(n / unit / count) * unit for n, count in zip(matrix.shape, grid, strict=True)
    ]
    memory = on_grid(matrix, grid, shard, tiled)
    if kind == "even":
        return Storage.sharded(array.shape, cores, tiled=tiled), memory
    return Storage.by_strategy(array.shape, kind, cores, tiled=tiled), memory


def random_array(rng):
    matrix = [rng.choice([1, 32, 64, rng.randint(2, 90)]) for _ in range(2)]
    return numbered((rng.randint(1, 2), rng.randint(1, 3), *matrix)[rng.randint(0, 3) :])


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def memory_of(placement, array=None):
    memory = np.full((placement.banks, placement.bank_size), PAD, np.int32)
    if array is not None:
        scatter(array, placement, memory)
    return memory


def test_scatter_and_gather_match_numpy():
    rng = random.Random(0)
    for _ in range(200):
        array = random_array(rng)
        placement, expected = random_placement(rng, array)
        np.testing.assert_array_equal(memory_of(placement, array), expected, strict=True)
        np.testing.assert_array_equal(gather(placement, expected), array, strict=True)


@pytest.mark.parametrize("carry_padding", [False, True])
def test_reads_between_any_two_placements_match_numpy(carry_padding):
    rng = random.Random(carry_padding)
    for _ in range(100):
        array = random_array(rng)
        source, before = random_placement(rng, array)
        destination, expected = random_placement(rng, array)
        reads, actual = plan_reads(source, destination, carry_padding=carry_padding), expected * 0
        actual += PAD
        if not carry_padding:
            before[before == PAD] = -2
            assert sum(read.bursts * read.copy.run for read in reads) == array.size
        execute_reads(reads, before, actual)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("shape", "before", "after", "bursts", "run_bytes"),
    [
        ((64, 128), (1, 1), (2, 2), 4, 8192),
        ((2, 3, 64, 128), (1, 1), (2, 2), 24, 8192),
        ((96, 192), (1, 1), (3, 2), 6, 12288),
        ((96, 192), (3, 2), (3, 6), 18, 4096),
        ((96, 192), (3, 6), (1, 1), 18, 4096),
    ],
)
def test_tiles_that_follow_one_another_move_in_one_read(shape, before, after, bursts, run_bytes):
    reads = plan_reads(*(Storage.sharded(shape, grid, tiled=True) for grid in (before, after)))
    assert sum(read.bursts for read in reads) == bursts
    assert {4 * read.copy.run for read in reads} == {run_bytes}


def test_shards_that_straddle_each_other_take_one_read_for_each_overlap():
    reads = plan_reads(*(Storage.sharded((192, 64), (n, 1), tiled=True) for n in (2, 3)))
    routes = [(read.source_bank, read.destination_bank, read.bursts) for read in reads]
    assert routes == [(0, 0, 1), (0, 1, 1), (1, 1, 1), (1, 2, 1)]


def test_carrying_padding_moves_ragged_tiles_whole():
    source = Storage.interleaved((2, 40, 70), 12, tiled=True)
    destination = Storage.by_strategy((2, 40, 70), "block", (2, 2), tiled=True)
    reads = plan_reads(source, destination, carry_padding=True)
    assert [(read.bursts, read.copy.run) for read in reads] == [(1, 1024)] * 12


def test_an_aligned_regrid_has_as_many_loop_nests_at_any_size():
    def nests(side):
        grids = [(8, 8), (4, 2)]
        return len(plan_reads(*(Storage.sharded((side, side), g, tiled=True) for g in grids)))

    assert nests(512) == nests(512 * 1024) == 64


def test_one_wrong_offset_shows():
    array = numbered((64, 128))
    source, destination = (Storage.sharded(array.shape, g, tiled=True) for g in [(1, 1), (2, 2)])
    first, *others = plan_reads(source, destination)

    def run(shift):
        moved = first._replace(copy=Copy(first.copy.source.shifted(shift), first.copy.destination))
        memory = memory_of(destination)
        execute_reads([moved, *others], memory_of(source, array), memory)
        return gather(destination, memory)

    assert np.array_equal(run(0), array)
    assert not np.array_equal(run(8), array)
    with pytest.raises(Error, match="its buffer has 8,192 elements"):
        run(8000)


def test_a_map_may_permute_and_leave_gaps():
    array = numbered((2, 5, 7))
    placement = Storage.sharded(array.shape, (2, 3), tiled=True, linear=((0, 0, 1), (8, 1, 0)))
    matrix = pad_to(array, (1, 8, 1)).reshape(16, 7)[:13].T
    np.testing.assert_array_equal(
        memory_of(placement, array), on_grid(matrix, (2, 3), (4, 5), tiled=True)
    )


def test_a_grid_may_have_three_axes():
    array = numbered((4, 40, 33))
    identity = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    memory = memory_of(Storage.sharded(array.shape, (2, 2, 1), tiled=True, linear=identity), array)
    expected = np.concatenate([stored(matrix, True) for matrix in array[2:, :20]])
    np.testing.assert_array_equal(memory[2], expected)


def test_memory_may_be_a_window_on_larger_banks():
    array = (numbered((53, 63)) % 200).astype(ml_dtypes.bfloat16)
    placement = Storage.sharded(array.shape, (3, 2), tiled=True)
    l1 = np.full((6, 5000), PAD, array.dtype)
    scatter(array, placement, l1[:, 100:1124])
    expected = on_grid(array.astype(int), (3, 2), (18, 32), tiled=True)
    widths = [(0, 0), (100, 5000 - 1124)]
    np.testing.assert_array_equal(l1.astype(int), np.pad(expected, widths, constant_values=PAD))
    np.testing.assert_array_equal(gather(placement, l1[:, 100:1124]), array)


@pytest.mark.parametrize(("shape", "bank_size"), [((), 1024), ((0, 5), 0), ((3, 0), 0)])
def test_scalars_and_empty_tensors(shape, bank_size):
    array = numbered(shape)
    source = Storage.sharded(shape, (2, 2), tiled=False)
    destination = Storage.interleaved(shape, 12, tiled=True)
    memory = memory_of(destination)
    execute_reads(plan_reads(source, destination), memory_of(source, array), memory)
    assert destination.bank_size == bank_size
    np.testing.assert_array_equal(gather(destination, memory), array, strict=True)


def test_a_batch_collapses_to_rows():
    placement = Storage.sharded((2, 3, 64, 128), (1, 1), tiled=True)
    assert (placement.extent, placement.stored_shard) == ((384, 128), (12, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": (2, 0)}, r"positive size .* \[2, 0\]"),
        ({"grid": (2, 2, 2)}, "2 results"),
        ({"linear": ((1, 1), (0, 0))}, "they overlap"),
        ({"linear": ((1, 0), (0, -1))}, "0 or more"),
        ({"linear": ((128, 1),), "grid": (2,)}, "two physical axes"),
    ],
)
def test_contradictory_placements_are_refused(options, message):
    with pytest.raises(Error, match=message):
        Storage.sharded((64, 128), **{"grid": (2, 2), "tiled": True, **options})


def test_shards_must_cover_the_tensor():
    with pytest.raises(Error, match="2x2 shards of 32x32 do not cover 64x128"):
        Storage((64, 128), ((1, 0), (0, 1)), grid=(2, 2), shard=(32, 32), tiled=True)


def test_memory_and_arrays_of_the_wrong_form_are_refused():
    placement = Storage.sharded((4, 4), (2, 1), tiled=False)
    with pytest.raises(Error, match=r"takes 2x8 elements .* is 2x7"):
        gather(placement, np.zeros((2, 7)))
    with pytest.raises(Error, match="banks must be contiguous"):
        gather(placement, np.zeros((2, 16))[:, ::2])
    with pytest.raises(Error, match="for 4x4, but the array is 16"):
        scatter(np.zeros(16), placement, np.zeros((2, 8)))
    with pytest.raises(Error, match="names bank 1, but its memory has 1 bank"):
        execute_reads(plan_reads(placement, placement), np.zeros((1, 8)), np.zeros((2, 8)))
