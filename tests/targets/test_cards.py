"""Which device a program is compiled for: a card, a `.ttsys`, or the source's own descriptor."""

import flatbuffers
import pytest

import tcomp
from tcomp.targets.description import read_description
from tests.harness import cli, refusal
from tests.transforms.ttmetal.layouts import Grid, chain

NEG = """func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = "ttir.neg"(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}"""
L1_SMALL = 65_536
CHIP = {"grid": (7, 8), "l1": 1_499_136, "base": 100_000, "alignment": 32}
CAPACITY = (5 * (2**30 - 4096 - 64), 1_499_136 - 100_000 - L1_SMALL)


def ttsys(arch=0, *, fields=22, root_field=4, indices=(0,), **changed):
    """A system of two kinds of chip, of which the second has one row of cores."""
    builder, chip = flatbuffers.Builder(), CHIP | changed

    def described(rows, columns):
        builder.StartObject(fields)
        builder.PrependUint32Slot(0, arch, 0)
        for number in (1, 2, 19)[: 2 + (fields > 19)]:
            builder.PrependInt32(columns)
            builder.PrependInt32(rows)
            builder.Slot(number)
        builder.PrependUint64Slot(3, chip["l1"], 0)
        builder.PrependUint64Slot(5, 2**30, 0)
        words = {4: 5, 6: 16, 8: chip["alignment"], 9: chip["base"], 11: 64, 12: 2**30 - 4096}
        for number, value in words.items():
            builder.PrependUint32Slot(number, value, 0)
        return builder.EndObject()

    def vector(prepend, items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    def table(children):
        builder.StartObject(6)
        for number, child in children.items():
            builder.PrependUOffsetTRelativeSlot(number, child, 0)
        return builder.EndObject()

    kinds = vector(builder.PrependUOffsetTRelative, [described(*chip["grid"]), described(1, 8)])
    system = table({1: kinds, 2: vector(builder.PrependUint32, indices)})
    builder.FinishSizePrefixed(table({root_field: system}), b"TTSY")
    return bytes(builder.Output())


@pytest.fixture
def card(tmp_path):
    def write(data, name="card.ttsys"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def capacity(binary):
    memories = binary.summary()["programs"][0]["capacity_bytes"]
    return memories["dram"], memories["l1"]


@pytest.mark.parametrize(
    ("target", "dram", "l1"),
    [
        ("n150", 12_854_214_912, 1_329_376),
        ("p100", 29_918_715_904, 1_395_584),
        ("p150", 34_195_857_408, 1_395_584),
    ],
)
def test_a_card_has_what_a_program_gets_of_it(target, dram, l1):
    binary = tcomp.compile(tcomp.parse(NEG), target=target)
    assert (binary.summary()["target"], capacity(binary)) == (target, (dram, l1))


@pytest.mark.parametrize("name", ["card.ttsys", "tt_pjrt_system_descriptor"])
def test_a_binary_outlives_its_ttsys(card, tmp_path, name):
    path = card(ttsys(), name)
    tcomp.compile(tcomp.parse(NEG), target=path).save(stored := tmp_path / "neg.tcb")
    assert cli("run", stored, "--target", path).status == 0
    assert "compiled already" in cli("run", stored, "--target", card(ttsys(base=99_008), "b")).err
    path.unlink()
    assert capacity(tcomp.load(stored)) == CAPACITY


def test_every_command_takes_a_ttsys(card, tmp_path):
    source, path = card(NEG.encode(), "neg.mlir"), card(ttsys())
    assert cli("check", source, "--target", path, "--weight-dtype", "bfp8").status == 0
    assert "ttnn.neg(" in cli("compile", source, "--target", path, "--emit", "python").out
    pipeline = f"--ttir-to-ttnn-backend-pipeline=system-desc-path={path}"
    assert "l1_base = 100000" in cli("opt", source, pipeline).out
    assert "would overwrite" in cli("compile", source, "--target", path, "-o", path).err
    assert "is not a file" in cli("compile", source, "--target", tmp_path / "no.ttsys").err


@pytest.mark.parametrize(
    ("fields", "arch", "alignment", "chip"),
    [
        (20, 1, 32, "blackhole"),
        (19, 0, 32, "wormhole"),
        (19, 1, 64, "blackhole"),
        (19, 1, 32, "wormhole"),
        (19, 2, 64, "blackhole"),
    ],
)
def test_chips_are_told_apart_in_both_numberings(card, fields, arch, alignment, chip):
    assert read_description(str(card(ttsys(arch, fields=fields, alignment=alignment))))[0] == chip


def test_a_system_of_several_chips_gives_its_first(card):
    assert read_description(str(card(ttsys(indices=(1, 0)))))[1]["grid"] == (1, 8)


def test_l1_small_counts_once_where_the_base_includes_it(card):
    path = card(ttsys(base=100_000 + L1_SMALL))
    assert capacity(tcomp.compile(tcomp.parse(NEG), target=path)) == CAPACITY


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (ttsys(2), "chips are quasar"),
        (ttsys(0, fields=19, l1=2**20), "chips are grayskull"),
        (ttsys(root_field=3), "older than June 2025"),
        (ttsys(indices=()), "lists the chips []"),
        (ttsys(indices=(0, 2)), "lists the chips [0, 2], and describes 2"),
        (ttsys(grid=(0, 8)), "damaged: 'grid'"),
        (ttsys()[:-9], "damaged: it has"),
        (b"", "not a system descriptor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_ttsys_that_cannot_be_used_says_why(card, data, words):
    message = refusal(read_description, str(path := card(data)))
    assert message.startswith(f"{path}: ") and words in message


def test_no_damaged_byte_raises_anything_else(card):
    whole, refused = ttsys(), 0
    for at in range(len(whole)):
        try:
            read_description(str(card(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])))
        except tcomp.Error:
            refused += 1
    assert refused > len(whole) // 4


def described(body, dialect="ttcore", nested=False, arch="wormhole_b0"):
    chip = (
        f"{{arch = <{arch}>, grid = 7x8, l1_size = 1499136, num_dram_channels = 5, "
        "dram_channel_size = 1073741824, erisc_l1_unreserved_base = 3, l1_unreserved_base = 100000,"
        " dram_unreserved_base = 64, dram_unreserved_end = 1073737728, dram_grid = 1x5, "
        "physical_cores = {worker = [ 1x1,  1x2] dram = [ 0x0]}}"
    )
    system = f'[{{role = host, target_triple = "x86_64"}}], [{chip}], [0, 0], [3 : i32], [ 0x0x0x0]'
    text = f"module attributes {{{dialect}.system_desc = #{dialect}.system_desc<{system}>}} {{\n"
    text += f"{body}\n}}"
    if nested:
        text = f"module {{ {dialect}.device_module {{ builtin.{text} }} }}"
    return tcomp.parse(text)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("dialect", ["ttcore", "tt"])
def test_a_sources_own_descriptor_decides_unless_a_target_is_given(dialect, nested):
    source = described(NEG, dialect, nested)
    assert capacity(tcomp.compile(source)) == CAPACITY
    assert capacity(tcomp.compile(source, target="wormhole"))[1] == 1_329_376


def test_a_sources_descriptor_of_another_chip_needs_a_target():
    source = described(NEG, arch="quasar")
    assert "<text>: error: the system's chips are quasar" in refusal(tcomp.compile, source)
    assert tcomp.compile(source, target="p150").summary()["target"] == "p150"


def test_a_layout_on_cores_that_the_target_lacks_is_refused(card):
    source = tcomp.parse(chain(Grid((1, 64, 64)), Grid((1, 64, 64), (8, 8))))
    message = refusal(tcomp.compile, source, target=card(ttsys()))
    assert "row 7, column 7, and wormhole has 7x8 cores" in message


def test_a_ttsys_offers_its_chips(card):
    source, path = tcomp.parse(NEG), card(ttsys(indices=(0,) * 8))
    meshes = ({}, {"mesh": "2x2"}, {"shard": {"arg0": 0}})
    found = [tcomp.inspect(source, target=path, **each)["mesh"] for each in meshes]
    assert found == [[1, 1], [2, 2], [1, 8]]
    assert "is 16 chips, and" in refusal(tcomp.inspect, source, target=path, mesh="4x4")
