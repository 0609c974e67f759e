"""iree-amd-aie's own tests of the conversion, and the chains that are too many or too long."""

import math
import re

import numpy as np
import pytest

import tcomp
from tcomp.checker.reference.interpreter import Run
from tcomp.dialects.buffers import AllocOp
from tcomp.ir.functions import programs
from tcomp.ir.types import spec_of
from tcomp.pipelines.dma import ToDma
from tcomp.transforms.dma.convert_to_dma import ConvertToDma
from tests.harness import cli
from tests.transforms.dma.sources import TRIPLE, after, dmas, numbered
from tests.transforms.dma.test_chains import check_case, long_chain

FILES = {"convert_to_dma.mlir": 15, "convert_to_dma_pr800.mlir": 24}


def cases(corpus, name):
    parts = (corpus / "dma" / name).read_text().split("// -----")
    assert len(parts) == FILES[name]
    return parts


class Recording(Run):
    """Fills each new buffer with numbers that no other has, and keeps it."""

    def __init__(self):
        super().__init__()
        self.buffers = []

    def results(self, op):
        if not isinstance(op, AllocOp):
            return super().results(op)
        first = 1 + sum(buffer.size for buffer in self.buffers)
        self.buffers.append(numbered(*spec_of(op.memref), first))
        return self.buffers[-1:]


def final_buffers(source):
    (function,), run = programs(tcomp.parse(source)._module), Recording()
    run.call(function, [np.int64(3 - i) for i in range(len(function.args))])
    return np.concatenate([buffer.ravel() for buffer in run.buffers])


def with_buffers_as_arguments(source):
    alloc = re.compile(r"^ *(%\w+) *= memref.alloc\(\) *: *(memref<.*>)$", re.MULTILINE)
    added = [f"{name}: {type_}" for name, type_ in alloc.findall(source)]
    return re.sub(
        r"(func.func @\w+\()([^)]*)",
        lambda match: match[1] + ", ".join(filter(None, [*added, match[2]])),
        alloc.sub("", source),
    )


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("on_source", [True, False])
def test_each_dma_moves_what_its_pack_moves(corpus, name, on_source):
    for source in cases(corpus, name):
        expected = final_buffers(source)
        assert (expected != np.arange(1, expected.size + 1)).any()
        converted = after(source, ConvertToDma(on_source, on_source))
        assert len(dmas(converted)) == 1 and "linalg" not in converted
        np.testing.assert_array_equal(final_buffers(converted), expected, err_msg=source)
        np.testing.assert_array_equal(final_buffers(after(converted, ToDma())), expected)


@pytest.mark.parametrize("name", FILES)
def test_each_binary_agrees_with_the_reference(corpus, name):
    for source in cases(corpus, name):
        module = tcomp.parse(with_buffers_as_arguments(source))
        binary = tcomp.compile(module)
        ports = binary.summary()["programs"][0]["inputs"]
        sizes = np.cumsum([0, *(math.prod(port["shape"]) for port in ports)])
        arguments = [
            numbered(port["shape"], port["dtype"], 1 + first) if port["shape"] else 2
            for port, first in zip(ports, sizes, strict=False)
        ]
        results = binary.run(*arguments)
        assert any((a != b).any() for a, b in zip(results, arguments, strict=False))
        for result, expected in zip(results, tcomp.interpret(module, *arguments), strict=True):
            np.testing.assert_array_equal(result, expected, err_msg=source)
        assert tcomp.check(module, target="npu2").ok


@pytest.mark.parametrize(
    "name, prefix",
    [(name, "CHECK") for name in FILES] + [("convert_to_dma.mlir", "ON-TARGET")],
)
def test_the_lists_are_upstreams(corpus, name, prefix):
    def anonymous(lists):
        return re.sub(r"%\w+", "%", lists)

    for source in cases(corpus, name):
        lines = re.sub(r"%\[\[\w+\]\]", "%x", source).splitlines()
        checks = [line for line in lines if line.startswith(f"// {prefix}-SAME")]
        expected = [anonymous(match[0]) for line in checks for match in TRIPLE.finditer(line)]
        (found,) = dmas(after(source, ConvertToDma(*[prefix == "CHECK"] * 2)))
        assert list(map(anonymous, found)) == expected * (2 // len(expected))


@pytest.mark.parametrize("on_source", ["true", "false"])
def test_the_failure_case_is_refused_at_its_pack(corpus, on_source):
    path = corpus / "dma" / "convert_to_dma_failures.mlir"
    done = cli("opt", path, f"--iree-amdaie-convert-to-dma=pack-transpose-on-source={on_source}")
    assert done.status == 2
    assert re.match(r".*:22:5: error: .*tile size 4 does not divide the tensor size 38", done.err)


def test_more_random_chains():
    for seed in range(30, 354):
        check_case(seed)


def test_a_chain_of_ten_thousand_views():
    converted = after(str(long_chain(10_002)), ConvertToDma())
    assert dmas(converted) == [("[0] [8] [1]", "[3334] [8] [1]")]
    assert "memref.subview" not in converted


@pytest.mark.parametrize("dynamic", [(), (1,)])
def test_a_chain_may_be_deeper_than_the_stack(dynamic):
    function = long_chain(1200, dynamic)
    _, result = tcomp.compile(tcomp.parse(str(function))).run(*function.values)
    np.testing.assert_array_equal(result, function.values[0][400:])
