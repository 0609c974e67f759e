import dataclasses
import io
import os
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest

import tcomp
from tcomp.binary.header import ALIGNMENT, MAGIC, PREFIX
from tcomp.binary.reader import read
from tcomp.binary.writer import write
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.binary import Binary
from tests.harness import SAMPLES, graph_of, normal, refusal


def package_of(source, **options):
    return lower(load_ttir(source), Options(**options))


def as_bytes(package):
    write(package, stored := io.BytesIO())
    return stored.getvalue()


def with_op(package, **changes):
    (program,) = package.programs
    ops = (dataclasses.replace(program.ops[0], **changes), *program.ops[1:])
    return dataclasses.replace(package, programs=(dataclasses.replace(program, ops=ops),))


@pytest.fixture(scope="module")
def small():
    return package_of(graph_of(lambda x: x * normal(3), (3,)))


def test_the_same_source_gives_the_same_bytes_in_any_process(tmp_path):
    for salt in "12":
        command = [
            sys.executable,
            "-m",
            "tcomp",
            "compile",
            SAMPLES / "mlp.mlir",
            "-o",
            tmp_path / salt,
        ]
        subprocess.run(command, env={**os.environ, "PYTHONHASHSEED": salt}, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_every_kind_of_attribute_comes_back(small):
    attributes = {"b": True, "f": -0.0, "i": -(2**63), "l": ((1, 2), (), "é", 0.5), "r": {"k": 1}}
    package = with_op(
        small, attributes={**attributes, "p": package_of(SAMPLES / "mlp.mlir").programs[0]}
    )
    again = read(memoryview(as_bytes(package))).programs[0].ops[0].attributes
    assert again == package.programs[0].ops[0].attributes
    assert repr({key: again[key] for key in attributes}) == repr(attributes)


def test_weights_are_stored_once_aligned_and_not_copied_at_load():
    weight = normal(100, 100)
    data = as_bytes(
        package_of(
            graph_of(lambda x: (x * weight + weight) * normal(100), (100, 100)), optimize=False
        )
    )
    assert data.count(weight.tobytes()) == 1
    assert (
        data.index(weight.tobytes()) % ALIGNMENT
        == data.index(normal(100).tobytes()) % ALIGNMENT
        == 0
    )
    values = [
        op.attributes["value"]
        for op in read(memoryview(data)).programs[0].walk()
        if "value" in op.attributes
    ]
    assert len(values) == 3
    assert all(np.shares_memory(value, np.frombuffer(data, np.uint8)) for value in values)


def test_any_truncation_or_flipped_bit_is_refused(small):
    data = as_bytes(small)
    for length in range(len(data)):
        refusal(read, memoryview(data[:length]))
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        refusal(read, memoryview(damaged))


def test_a_newer_format_says_to_upgrade(small, tmp_path):
    (tmp_path / "new.tcb").write_bytes(PREFIX.pack(MAGIC, 3, 0) + as_bytes(small)[PREFIX.size :])
    assert "has format 3, and this tcomp reads 1 to 2; upgrade" in refusal(
        tcomp.load, tmp_path / "new.tcb"
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, "no kernel for version 2 of ttnn.multiply"),
        ({"name": "ttnn.later"}, "no kernel for version 1 of ttnn.later"),
        ({"attributes": {"later": 1}}, "does not match its kernel"),
        ({"operands": (0, 99)}, "names a tensor that it does not have"),
    ],
)
def test_ops_are_bound_to_kernels_at_load(small, changes, words):
    data = as_bytes(with_op(small, **changes))
    assert words in refusal(lambda: Binary(read(memoryview(data))))


def test_our_builder_writes_the_bytes_that_the_librarys_does(monkeypatch):
    package = package_of(SAMPLES / "mlp.mlir", target="gfx942")
    write(package, ours := io.BytesIO())
    monkeypatch.setattr("tcomp.binary.writer._Builder", flatbuffers.Builder)
    write(package, theirs := io.BytesIO())
    assert ours.getvalue() == theirs.getvalue()


def test_equal_attributes_are_stored_once_and_lookalikes_stay_apart(small):
    values = (1, True, 1.0, 0.0, -0.0, (1,), (True,), "1", "long" * 1000)
    once = as_bytes(with_op(small, attributes={"a": values}))
    stored = as_bytes(with_op(small, attributes={"a": values * 10}))
    assert len(stored) - len(once) < 1000
    assert repr(read(memoryview(stored)).programs[0].ops[0].attributes["a"]) == repr(values * 10)
