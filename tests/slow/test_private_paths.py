"""A model in somebody's home folder gives a binary, a summary and a page that do not name it."""

import json
import runpy

import pytest

import tcomp
from tests.harness import cli
from tests.slow.language_models import saved

SCRIPTS = {
    "graph": """
import numpy as np, tcomp
source = tcomp.Graph()
w = source.constant(np.ones((8, 8), "f4"), name="block.fc.weight")
source.output((source.input((8, 8), "f32") @ w).sort()[0])
""",
    "torch": """
import torch
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Embedding(8, 8)
    def forward(self, x):
        torch._assert_async((x >= 0).all())
        return self.fc(x).cumsum(0)
net = torch.nn.Sequential()
net.add_module("block", Block())
source = torch.export.export(net, (torch.zeros(4, dtype=torch.int64),))
""",
    "jax": """
import jax
def net(x):
    with jax.named_scope("block"), jax.named_scope("fc"):
        return jax.jit(jax.numpy.tanh)(x)
source = jax.jit(net).lower(jax.numpy.ones((8, 8)))
""",
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home/lovelace/deep/er").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return folder


def assert_private(source, folder, module):
    binary = tcomp.compile(source)
    binary.save(folder / "net.tcb")
    assert cli("inspect", folder / "net.tcb", "--html", folder / "net.html").status == 0
    summary = json.dumps(binary.summary())
    assert f'"location": "{module}' in summary
    for data in (summary.encode(), *((folder / n).read_bytes() for n in ("net.tcb", "net.html"))):
        words = ("lovelace", "site-packages", str(folder), tcomp.__path__[0])
        assert not [word for word in words if word.encode() in data]


@pytest.mark.parametrize("framework", SCRIPTS)
def test_a_script(framework, home, tmp_path):
    (home / "net.py").write_text(SCRIPTS[framework])
    assert_private(runpy.run_path(str(home / "net.py"))["source"], tmp_path, "block.fc")


def test_a_pretrained_model(home, tmp_path):
    saved("llama", home / "tiny")
    assert_private(tcomp.pretrained(home / "tiny", context=32), tmp_path, "model.layers.0")
