"""The simulator does what the binary says, and nothing else."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.binary.reader import read_file
from tcomp.binary.writer import write
from tests.harness import cli, refusal


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, g = tmp_path_factory.mktemp("aie"), tcomp.Graph()
    g.output(g.input((160, 128), "f32") @ g.input((128, 256), "f32"))
    tcomp.compile(g, target="npu1").save(folder / "good.tcb")
    a, b = (np.random.default_rng(0).normal(size=s).astype("f") for s in ((160, 128), (128, 256)))
    np.savez(folder / "inputs.npz", arg0=a, arg1=b)
    np.save(folder / "golden.npy", a @ b)
    return folder


def changed(files, change):
    """A copy of the binary, with `change` applied to the list of its sequence's ops."""
    package = read_file(files / "good.tcb")
    (program,) = package.programs
    (device,) = program.setup
    design = device.attributes["design"]
    design = replace(design, ops=tuple(change(list(design.ops))))
    device = replace(device, attributes={**device.attributes, "design": design})
    with (files / "changed.tcb").open("wb") as file:
        write(replace(package, programs=(replace(program, setup=(device,)),)), file)
    return files / "changed.tcb"


def with_attributes(index, **attributes):
    def change(ops):
        ops[index] = replace(ops[index], attributes={**ops[index].attributes, **attributes})
        return ops

    return change


def verdict(files, path):
    flags = ("--input", files / "inputs.npz", "--golden", files / "golden.npy", "--atol", 1e-3)
    return cli("run", path, *flags).status


def test_changing_one_stride_fails_the_check(files):
    assert verdict(files, changed(files, list)) == 0
    ops = read_file(files / "good.tcb").programs[0].setup[0].attributes["design"].ops
    firsts = {op.operands: i for i, op in reversed(list(enumerate(ops))) if op.operands}
    assert len(firsts) == 3
    for index in firsts.values():
        strides = list(ops[index].attributes["strides"])
        strides[2] -= 1
        assert verdict(files, changed(files, with_attributes(index, strides=tuple(strides)))) == 1


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"offset": 10**6}, "reaches element"),
        ({"id": 16}, "has descriptors 0 to 15"),
        ({"sizes": (65, 1, 1, 4), "strides": (0, 0, 0, 1)}, "65 iterations exceed the limit of 64"),
        ({"fifo": "absent"}, "malformed"),
    ],
)
def test_loading_refuses_a_bad_transfer(files, attributes, message):
    assert message in refusal(tcomp.load, changed(files, with_attributes(0, **attributes)))


def test_running_needs_no_compiler(files):
    script = "import sys, tcomp.cli as c; c.main(['run', sys.argv[1]]); exit('xdsl' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, files / "good.tcb"], capture_output=True)
    assert (done.returncode, b"out0 (160x256xf32)" in done.stdout) == (0, True)
