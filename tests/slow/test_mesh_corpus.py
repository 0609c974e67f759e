"""tt-mlir's tests for meshes, and tt-xla's dumps of models on one."""

import math
import os
import re
from pathlib import Path

import pytest

import tcomp
from tests.harness import assert_checks, refusal

_FOLDER = Path(os.environ.get("TCOMP_CORPUS", "absent"), "ttir/mesh")
_MOST_CHECKED = 2**22
"""Elements of a tensor. benchmarks/corpus.py also checks the files that have more."""


def _largest(text):
    shapes = re.findall(r"tensor<((?:\d+x)+)", text)
    return max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)


@pytest.mark.parametrize("name", sorted(path.name for path in _FOLDER.glob("*.mlir")))
def test_a_file_checks(corpus, name):
    text = (path := corpus / "ttir/mesh" / name).read_text()
    mesh = (found := re.search(r"mesh-shape=(\d+,\d+)", text)) and found[1]
    if _largest(text) < _MOST_CHECKED:
        assert_checks(path, mesh=mesh)
    else:
        assert tcomp.inspect(path, mesh=mesh)["fits"]


def test_an_invalid_piece_is_refused_at_its_op(corpus):
    texts = (path.read_text() for path in (corpus / "ttir/mesh/invalid").iterdir())
    pieces = [piece for text in texts for piece in text.split("// -----") if "func.func" in piece]
    for piece in pieces:
        message = refusal(tcomp.parse, piece)
        line = piece.splitlines()[int(message.split(":")[1]) - 1]
        assert re.search(r'"(ttir\.\w+)"', line)[1] in message.splitlines()[0]
    assert len(pieces) > 20


def _bytes_on_a_chip(text):
    """Of the bf16 arguments: their own types, or those that a `mesh_shard` gives them."""
    signature = re.search(r"func.func @main\(.*", text)[0].partition(") -> ")[0]
    shapes = dict(re.findall(r"(%arg\d+): tensor<([\dx]+)xbf16", signature))
    shapes |= re.findall(r'mesh_shard"\((%arg\d+)\).* -> tensor<([\dx]+)xbf16', text)
    return sum(2 * math.prod(map(int, shape.split("x"))) for shape in shapes.values())


@pytest.mark.parametrize(("name", "reductions"), [("*70b*", 8 + 3), ("*3b*", 2)])
def test_a_model_fits(corpus, name, reductions):
    """Each distributed norm has an all-reduce of its own."""
    (path,) = (corpus / "ttir/mesh/models").glob(name)
    summary = tcomp.inspect(path)
    assert summary["fits"]
    assert summary["programs"][0]["ops"]["ttnn.all_reduce"] == reductions


@pytest.mark.parametrize("stage", ["ttir", "ttnn"])
@pytest.mark.parametrize(("name", "mesh"), [("mesh-gather", [2, 4]), ("mesh-llama-step", [1, 2])])
def test_a_chip_of_a_dump_holds_its_shards(corpus, name, mesh, stage):
    """Beside them there is at most another form of each, and the activations."""
    folder = corpus / "dumps" / name
    summary = tcomp.inspect(folder / f"{stage}.mlir")
    shards = _bytes_on_a_chip((folder / "ttir.mlir").read_text())
    assert summary["mesh"] == mesh and summary["fits"]
    assert shards < summary["peak_bytes"]["dram"] < 2.1 * shards
