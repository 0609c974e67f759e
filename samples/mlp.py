"""Build a model in Python, check it, save it, and run the saved binary."""

import tempfile
from pathlib import Path

import numpy as np

import tcomp

random = np.random.default_rng(0)
weight = random.normal(0, 784**-0.5, (784, 10)).astype(np.float32)
images = random.random((32, 784), np.float32)

graph = tcomp.Graph()
x = graph.input((32, 784), "f32", name="x")
graph.output((x @ graph.constant(weight)).relu().softmax(-1))

report = tcomp.check(graph, images)
print(report)

with tempfile.TemporaryDirectory() as folder:
    tcomp.compile(graph, target="wormhole").save(Path(folder, "mlp.tcb"))
    (probabilities,) = tcomp.load(Path(folder, "mlp.tcb")).run(images)
print("predicted classes:", probabilities.argmax(-1))
raise SystemExit(not report.ok)
