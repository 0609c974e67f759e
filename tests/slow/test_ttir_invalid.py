"""tt-mlir's verifier tests: each says in a comment which op is at fault, and why."""

import re

import tcomp
from tests.harness import refusal

_REASONS = {
    r"not broadcast compatible": "do not broadcast",
    r"inner dimensions": "inner dimensions must match",
    r"tuple of size \d+ for (stride|dilation|kernel|padding)": r"{} must be one",
    r"(stride|dilation|kernel|padding) (size )?(attribute )?values must be": r"{} must be",
    r"kernel size .* cannot be greater": "the window spans",
    r"input channels .* divisible": "groups must divide",
    r"(weight|bias) (must be a 4D|tensor shape)": r"the {} must have",
    r"input must be a 4D|rank of input tensor is": "the input must have . dimensions",
    r"output must be a 4D|expected (result|output) shape \(|result shape": "result.* shape",
    r"out of range|Invalid dimension|should be between -": "is out of range",
    r"Invalid (begin|end) index": "outside",
    r"step, begin index must": "steps away",
    r"a permutation": "is not a permutation",
    r"normalized_shape (cannot|has|dimensions)": "the normalized shape",
    r"operands, but found|single operand": r"takes . operand",
}
"""From upstream's words, ours. For its other messages, only the place and the op are compared."""


def pieces(corpus):
    for path in sorted((corpus / "ttir/invalid").rglob("*.mlir")):
        for piece in re.split(r"^(?=module)|// -----.*", path.read_text(), flags=re.MULTILINE):
            if "func.func" in piece:
                yield path.name, piece


def test_each_piece_is_refused_at_its_op_for_its_reason(corpus):
    compared = 0
    for name, piece in pieces(corpus):
        message = refusal(tcomp.parse, piece).splitlines()[0]
        line = piece.splitlines()[int(message.split(":")[1]) - 1]
        if "complex<" in line:  # Refused at its first mention, among the arguments.
            assert "complex<f32> is not supported" in message
            continue
        assert re.search(r'"(ttir\.\w+)"', line)[1] in message, name
        upstream = re.search(r"CHECK.*error:.*", piece.partition("\n}")[0])
        for theirs, ours in _REASONS.items() if upstream else ():
            if found := re.search(theirs, upstream[0], re.IGNORECASE):
                word = (found[1] or "").lower() if found.groups() else ""
                assert re.search(ours.format(word), message), (name, upstream[0])
                compared += 1
                break
    assert compared > 90
