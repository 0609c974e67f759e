"""Our ttnn dialect against tt-mlir's own definitions, as recorded in facts/ttnn-ops.json."""

import json
import re

import pytest
from xdsl.irdl import OptionalDef, VariadicDef

import tcomp
from tcomp.backend.python.function import HAND_WRITTEN
from tcomp.core.options import Options
from tcomp.dialects.ttnn import TTNN
from tcomp.frontend.text import to_text
from tcomp.pipelines.driver import load_ttir, lower_to
from tcomp.targets.ttnn import ROWS
from tests.ops.table import CASES

SEGMENTS = "operandSegmentSizes"
RESPELT = {"ttnn.gelu_tanh", "ttnn.prefill_attention", "ttnn.all_reduce_extremum"}
RESPELT |= {"ttnn.all_to_all", "ttnn.collective_broadcast", "ttnn.collective_permute"}
RESPELT |= {"blind_is_nan", "scales_terms", "retained", "start"}
"""Ours alone. Text for tt-mlir has none of them."""
LOWERED_TO = {*ROWS, *HAND_WRITTEN, "ttnn.get_device", "ttnn.deallocate"} - RESPELT
"""The others are only read, in the spellings of several years."""

SPELLINGS = {
    "BoolAttr": "true|false",
    "StrAttr": '".*"',
    "ElementsAttr": "dense.*",
    "F32Attr": r"\S+ : f32",
    "I32Attr": r"-?\d+ : i32",
    "I64Attr": r"-?\d+ : i64",
    "SI8Attr": r"-?\d+ : si8",
    "SI32Attr": r"-?\d+ : si32",
    "SI64Attr": r"-?\d+ : si64",
    "UI32Attr": r"\d+ : ui32",
    "I32ArrayAttr": r"\[(-?\d+ : i32(, )?)*\]",
    "DenseI32ArrayAttr": "array<i32.*>",
    "DenseI64ArrayAttr": "array<i64.*>",
    "TTCore_ReduceTypeAttr": r"#ttcore\.reduce_type<\w+>",
    "TTNN_ShapeAttr": r"#ttnn\.shape<[\dx]*>",
}
"""How MLIR prints each kind of attribute."""


@pytest.fixture(scope="module")
def upstream(corpus):
    return json.loads((corpus.parent / "facts" / "ttnn-ops.json").read_text())["ops"]


@pytest.mark.parametrize(
    "op", [op for op in TTNN.operations if op.name in LOWERED_TO], ids=lambda op: op.name
)
def test_definition(upstream, op):
    ours, theirs = op.get_irdl_definition(), upstream[op.name]
    operands = [each for each in ours.operands if each[0] not in RESPELT]
    their_names = [each["name"].replace("input_tensor", "input") for each in theirs["operands"]]
    assert [name for name, _ in operands] == their_names
    for (name, operand), other in zip(operands, theirs["operands"], strict=True):
        if isinstance(operand, VariadicDef):  # We may need an operand that they do not.
            assert other["optional" if isinstance(operand, OptionalDef) else "variadic"], name
    assert (SEGMENTS in ours.properties) == ("AttrSizedOperandSegments" in theirs["traits"])

    names = {each["name"] for each in theirs["attributes"]}
    names |= {"activation"} if "conv2d_config" in names else set()  # It is printed in that.
    names |= {"divisor_override"} if op.name == "ttnn.avg_pool2d" else set()  # It is newer.
    required = {each["name"] for each in theirs["attributes"] if each["required"]}
    assert required <= ours.properties.keys() - {SEGMENTS} - RESPELT <= names


def faults(upstream, source):
    """In the text that the compiler gives, as tcomp reads it back."""
    lower_to("ttnn", module := load_ttir(source), Options())
    text = to_text(module)
    for names, name in re.findall(r'^ *(%.* = )?"(ttnn\.\w+)"', text, re.MULTILINE):
        if name not in upstream or names.count("%") != len(upstream[name]["results"]):
            yield f"there is no {name} with {names.count('%')} results"
    yield from re.findall(r"<\{[^}]*(blind_is_nan)", text)
    for op in load_ttir(tcomp.parse(text)).walk():
        if op.dialect_name() != "ttnn" or op.name in RESPELT:
            continue
        for attribute in upstream[op.name]["attributes"]:
            name, kind = attribute["name"], attribute["type"]
            if name not in op.properties:
                yield from [f"{op.name} lacks {name}"] * attribute["required"]
                continue
            kinds = kind.removeprefix("AnyAttrOf<").removesuffix(">").split(",")
            written = str(op.properties[name])
            if not any(re.fullmatch(SPELLINGS[each], written) for each in kinds):
                yield f"{op.name}: {name} must be {kind}, got {written}"


def test_what_the_op_table_compiles_to(upstream):
    sources = (case.source(dtype) for case in CASES for dtype in {case.dtypes[0], case.dtypes[-1]})
    assert {fault for source in sources for fault in faults(upstream, source)} == set()


def test_what_the_corpus_compiles_to(upstream, corpus):
    folder = corpus / "ttir"
    sources = [*(folder / "2025-01").iterdir(), *sorted((folder / "ops").rglob("*.mlir"))[::4]]
    assert {fault for source in sources for fault in faults(upstream, source)} == set()
