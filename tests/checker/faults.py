"""A small sharded model, and the mistakes that a partitioner could make of it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

import tcomp
from tcomp.binary.reader import read
from tcomp.checker import compilation
from tcomp.core.options import Options
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import unsigned
from tcomp.frontend.text import to_text
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import retype
from tcomp.pipelines import tt_mlir
from tcomp.pipelines.driver import load_ttir
from tcomp.runtime.mesh.collectives import Chip
from tcomp.runtime.mesh.rules import RULES
from tests.harness import normal

CUT = {"mesh": "2x4", "shard": {"up": 1, "down": 0, "head": 1}}


def model(dtype="f32"):
    """14 does not divide by 4. The weights' padding is zeros, and the sigmoid's is not."""
    g = tcomp.Graph()
    x = g.input((4, 8), dtype)
    up = g.constant(normal(8, 14, seed=1) / 3, dtype, name="up")
    down = g.constant(normal(14, 8, seed=2) / 3, dtype, name="down")
    head = g.constant(normal(8, 12, seed=3) / 3, dtype, name="head")
    hidden = (x @ up).sigmoid()
    total = hidden.sum(1, keepdims=True)
    mixed = hidden @ down
    stream = x + mixed
    logits = (stream / total) @ head
    g.output(logits.cumsum(1))
    return g


def ops_named(module, name):
    return [op for op in module.walk() if op.name.partition(".")[2] == name]


def _mixing(module):
    return next(op for op in ops_named(module, "all_reduce") if op.spec.size == 32)


def drop_all_reduce(module):
    Rewriter.replace_op(op := _mixing(module), [], op.operands)


def reduce_on_the_wrong_axis(module):
    _mixing(module).properties["cluster_axis"] = unsigned(0)


def gather_in_the_wrong_order(module):
    """Chips 5 and 6 change places too, so that the rows still agree."""
    (op,) = ops_named(module, "all_gather")
    kind = ttir.CollectivePermuteOp.TTNN if "ttnn" in op.name else ttir.CollectivePermuteOp
    swap = kind(op.input, tuple(enumerate([0, 2, 1, 3, 4, 6, 5, 7])))
    retype(swap.result, op.input.type)
    swap.location = op.location
    Rewriter.insert_op(swap, InsertPoint.before(op))
    op.operands = [swap.result]


def with_the_wrong_shard(weight):
    """The third of its four parts is a copy of the second."""
    return weight.reshape(4, -1)[[0, 1, 1, 3]].reshape(weight.shape)


def give_the_wrong_shard(module):
    ops = ops_named(module, "sharded_constant") + ops_named(module, "constant")
    op = next(op for op in ops if op.value.data.spec.size == 96)
    op.value = DenseAttr(Elements(with_the_wrong_shard(np.array(op.value.data.array))))


def leave_padding_unmasked(module):
    for op in ops_named(module, "where"):
        Rewriter.replace_op(op, [], [op.operands[1]])


@dataclass(frozen=True)
class Spoil(ModulePass):
    name = "spoil"

    how: object

    def apply(self, ctx, op):
        self.how(op)


def by_a_pass(fault, dtype, **options):
    return tcomp.check(model(dtype), passes={"ttir-partition": Spoil(fault)}, **CUT, **options)


def by_hand(fault, dtype, stage):
    """In the text that goes to tt-mlir."""
    tt_mlir.export(stage, module := load_ttir(source := model(dtype)), Options(**CUT))
    for op in ops_named(module, "deallocate"):
        Rewriter.erase_op(op)
    fault(module)
    return tcomp.check(tcomp.parse(to_text(module)), against=source)


def in_the_binary(fault, dtype, monkeypatch, **options):
    """The IR stays right. What is loaded differs from it, or else how that is run."""

    def spoilt(program, op):
        size, values = program.tensors[op.results[0]].spec.size if op.results else 0, op.attributes
        if op.name == "ttnn.all_reduce" and size == 32:
            if fault is drop_all_reduce:
                return replace(op, name="ttnn.reshape", attributes={"shape": (4, 8)})
            if fault is reduce_on_the_wrong_axis:
                return replace(op, attributes={**values, "cluster_axis": 0})
        if op.name == "ttnn.constant" and size == 24 and fault is give_the_wrong_shard:
            return replace(
                op, attributes={**values, "value": with_the_wrong_shard(values["value"])}
            )
        if op.name == "ttnn.constant" and size == 4 and fault is leave_padding_unmasked:
            return replace(op, attributes={**values, "value": np.ones_like(values["value"])})
        return op

    def loaded(data):
        (program,) = (package := read(data)).programs
        setup, ops = (
            (*(spoilt(program, op) for op in each),) for each in (program.setup, program.ops)
        )
        return replace(package, programs=(replace(program, setup=setup, ops=ops),))

    monkeypatch.setattr(compilation, "read", loaded)
    if fault is gather_in_the_wrong_order:
        along = Chip.along
        monkeypatch.delitem(RULES, "ttnn.all_gather")
        monkeypatch.setattr(Chip, "along", lambda *given: (along(*given)[0][::-1], 0))
    return tcomp.check(model(dtype), **CUT, **options)


def line_with(words):
    lines = Path(__file__).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def parting(report):
    """The op that a report names, without its dialect; its line; and the chips."""
    text = str(report)
    assert "@main FAILED" in text
    words = r"(?:diverge is|, in) \w+\.(\w+) at .*?:(\d+):\d+.*, on chips? (.*)"
    name, line, chips = re.search(words, text).groups()
    return name, int(line), chips


FAULTS = {
    drop_all_reduce: ("add", "stream =", "0 to 7"),
    reduce_on_the_wrong_axis: ("all_reduce", "mixed =", "0 to 7"),
    gather_in_the_wrong_order: ("collective_permute", "cumsum(", "1, 2, 5 and 6"),
    give_the_wrong_shard: ("matmul", "logits =", "2 and 6"),
    leave_padding_unmasked: ("sum", "total =", "3 and 7"),
}
"""The first op that each makes wrong, words of its line, and the chips."""
