"""Train a small JAX model with steps that tcomp compiled, and compare the last loss with JAX's."""

import jax
import numpy as np

import tcomp


def loss(weights, x, labels):
    logits = jax.nn.gelu(x @ weights[0]) @ weights[1]
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 4)).sum(-1).mean()


def step(weights, x, labels):
    value, gradients = jax.value_and_grad(loss)(weights, x, labels)
    return value, [w - 0.5 * g for w, g in zip(weights, gradients, strict=True)]


normal = np.random.default_rng(0).standard_normal
weights, x = [normal(shape, "f") / 8 for shape in ((32, 64), (64, 4))], normal((128, 32), "f")
labels = x[:, :4].argmax(-1).astype(np.int32)
binary = tcomp.compile(jax.jit(step).lower(weights, x, labels), fallback=False)
for _ in range(50):
    expected = loss(weights, x, labels)
    value, *weights = binary.run(*weights, x, labels)
print(f"loss after 50 steps: {value:.5f} (JAX gives {expected:.5f})")
np.testing.assert_allclose(value, expected, rtol=1e-4)
