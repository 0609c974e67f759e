"""Random JAX programs under random shardings, on 2 to 8 devices, against JAX's own values.

    python -m tests.fuzz.sharded_jax FIRST COUNT [--reference | --check] [--save FOLDER]

Nearly all values are small whole numbers, which every order of summing gives exactly. So they must
be equal, even after an argmax or a sort. What rounds, such as a softmax, is only ever a result.
"""

import argparse
import math
import os
import random
import sys
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tcomp

if __name__ == "__main__":  # JAX reads this as it starts.
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"  # Or XLA remarks on each costly resharding.
    FLAGS = "--xla_force_host_platform_device_count=8 --xla_backend_optimization_level=0"
    os.environ["XLA_FLAGS"] = f"{FLAGS} {os.environ.get('XLA_FLAGS', '')}"

import jax
from jax import lax
from jax import numpy as jnp
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESHES = [(2,), (3,), (4,), (6,), (8,), (1, 2), (2, 2), (2, 3), (3, 2), (2, 4), (2, 4), (4, 2)]
MESHES += [(8, 1), (2, 2, 2), (2, 2, 2), (2, 1, 4)]
KINDS = ["auto"] * 5 + ["explicit"] * 3 + ["gspmd", "pmap"]
DTYPES = [jnp.float32] * 3 + [jnp.bfloat16, jnp.int32]
LARGEST = 3000
"""Elements in a value that later steps may take."""


class Value(NamedTuple):
    array: jax.Array
    is_small: bool = False
    """Whether it is known to lie within 3 of zero."""


def small(x):
    return (x % 7 - 3).astype(x.dtype)


def fitted(x, like):
    return jnp.resize(small(x), like.shape).astype(like.dtype)


class Program:
    """Draws its steps as it is traced. The first trace finds out which arguments it takes."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.kind, shape = self.random.choice(KINDS), self.random.choice(MESHES)
        shape = (math.prod(shape),) if self.kind == "pmap" else shape
        devices = self.random.sample(jax.devices(), math.prod(shape))
        kind = AxisType.Explicit if self.kind == "explicit" else AxisType.Auto
        names = ("x", "y", "z")[: len(shape)]
        self.mesh = Mesh(np.reshape(devices, shape), names, axis_types=(kind,) * len(shape))
        self.arguments, self.specs, self.steps = [], [], []

    def __call__(self, *arguments):
        self.random, self.given = random.Random(f"{self.seed} steps"), iter(arguments)
        self.is_first, self.rounded, self.steps = not arguments, [], []
        self.depth, self.manual, self.exchanges = 0, (), False
        if self.kind == "pmap":
            self.manual, self.exchanges = self.mesh.axis_names, True
        dtype = self.random.choice(DTYPES)
        values = [Value(self.fresh(self.shape(), dtype, is_argument=True), True)]
        for _ in range(self.random.randint(2, 6)):
            recent = values[-1] if self.random.random() < 0.8 else self.random.choice(values)
            values.append(self.step(recent))
        exact = [values[-1], *(x for x in values[1:-1] if self.random.random() < 0.4)]
        return [x.array for x in exact], self.rounded

    # What steps draw

    def size(self):
        count = self.mesh.size
        return self.random.choice([count, count, 2 * count, 8, 12, 4, 6, 2, 1, 3, 5, 7])

    def shape(self):
        return tuple(self.size() for _ in range(self.random.choice([1, 2, 2, 2, 3, 3])))

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def count(self, names):
        return math.prod(self.mesh.shape[name] for name in names)

    def cuts(self, shape, names=None, evenly=True):
        """For each dimension, the axes of the mesh that cut it."""
        names, dims = list(self.mesh.axis_names if names is None else names), [() for _ in shape]
        for name in self.random.sample(names, len(names)):
            fit = [
                i for i, n in enumerate(shape) if not (evenly and n % self.count([*dims[i], name]))
            ]
            if fit and self.random.random() < 0.85:
                dims[self.random.choice(fit)] += (name,)
        return dims

    def spec(self, shape, **options):
        return P(*(axes or None for axes in self.cuts(shape, **options)))

    def fresh(self, shape, dtype, below=None, is_argument=False):
        """An argument, or now and then a constant. Indices are `below` a size."""
        numbers = np.random.default_rng(self.random.getrandbits(32))
        is_constant = not is_argument and (self.depth or self.random.random() < 0.15)
        stacked = (self.mesh.size, *shape) if self.kind == "pmap" and not is_constant else shape
        array = numbers.integers(*((-3, 4) if below is None else (0, below)), stacked).astype(dtype)
        if is_constant:
            return jnp.asarray(array)
        spec = self.spec(shape)
        if not self.is_first:
            return next(self.given)
        self.arguments.append(array)
        self.specs.append(spec)
        zeros = jnp.zeros(shape, dtype)
        return jax.reshard(zeros, spec) if self.kind == "explicit" else zeros

    @contextmanager
    def inside(self, manual=(), exchanges=True):
        """A body, which takes no arguments of its own."""
        before = self.depth, self.manual, self.exchanges
        self.depth, self.manual = self.depth + 1, self.manual + tuple(manual)
        self.exchanges = exchanges and (self.exchanges or bool(manual))
        try:
            yield
        finally:
            self.depth, self.manual, self.exchanges = before

    def step(self, value):
        names = [*MOVES, *ARITHMETIC, "matmul", "matmul", "reduce"]
        names += ROUNDING * (not self.depth and self.kind != "pmap")
        names += CONTROL * (self.depth < 2)
        names += COLLECTIVES * 3 * self.exchanges
        names += (["constrain"] * 4 + ["shard_map"] * 5 * (self.depth < 2)) * (not self.manual)
        names += ["unreduced"] * 3 * (self.kind == "explicit" and not self.depth)
        name, (x, is_small) = self.random.choice(names), value
        self.steps.append(name)
        if x.ndim == 0:
            x = x[None]
        keeps = name in MOVES or name == "constrain"
        if not (is_small or keeps or (name == "add" and x.dtype != jnp.bfloat16)):
            x = small(x)
        y = self.explicitly(getattr(self, name), x)
        while y.size > LARGEST:
            axis = int(np.argmax(y.shape))
            y = lax.slice_in_dim(self.whole(y), 0, y.shape[axis] // 2, axis=axis)
        return Value(y, is_small and keeps)

    def whole(self, x):
        return jax.reshard(x, P()) if self.kind == "explicit" and not self.manual else x

    def explicitly(self, step, x):
        """Where explicit axes have no rule for a step, it is taken with automatic ones."""
        if self.kind != "explicit" or self.manual or step in (self.constrain, self.shard_map):
            return step(x)
        try:
            return step(x)
        except Exception:
            if self.is_automatic():
                raise
        extra = self.rounded[:]
        self.rounded = []

        def both(x):
            with self.inside():
                y = step(x)
            return y, self.rounded

        y, more = jax.sharding.auto_axes(both, out_sharding=P())(x)
        self.rounded = extra + more
        return y

    def is_automatic(self):
        return not jax.sharding.get_abstract_mesh().explicit_axes

    def body(self, x):
        value = Value(x)
        for _ in range(self.random.randint(1, 3)):
            value = self.step(value)
        return value.array

    # Steps that only move elements

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        factors = [n for n in range(2, shape[axis]) if shape[axis] % n == 0]
        if factors and x.ndim < 4 and self.random.random() < 0.6:
            shape[axis : axis + 1] = (n := self.random.choice(factors)), shape[axis] // n
        elif x.ndim > 1 and self.random.random() < 0.7:
            axis = min(axis, x.ndim - 2)
            shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
        else:
            self.random.shuffle(shape)
        return x.reshape(shape)

    def transpose(self, x):
        return x.transpose(self.random.sample(range(x.ndim), x.ndim))

    def slice(self, x):
        size = x.shape[axis := self.axis(x)]
        start = self.random.randrange((size + 1) // 2)
        stop = self.random.randint(max(start + 1, size // 2), size)
        return lax.slice_in_dim(x, start, stop, self.random.choice([1, 1, 2]), axis)

    def concatenate(self, x):
        axis = self.axis(x)
        other = self.fresh((*x.shape[:axis], self.size(), *x.shape[axis + 1 :]), x.dtype)
        return jnp.concatenate([x, other, x][: self.random.randint(2, 3)], axis)

    def pad(self, x):
        sides = [[self.random.choice([0, 0, 1, 2]) for _ in range(3)] for _ in x.shape]
        return lax.pad(x, x.dtype.type(2), [(low, high, gap // 2) for low, high, gap in sides])

    def shift(self, x):
        axis = self.axis(x)
        return jnp.flip(x, axis) if self.random.random() < 0.5 else jnp.roll(x, 1, axis)

    def broadcast(self, x):
        if x.ndim > 3:
            return x[0]
        return jnp.repeat(jnp.expand_dims(x, axis := self.axis(x)), self.size(), axis)

    def take(self, x):
        axis = self.axis(x)
        return jnp.take(
            x, self.fresh(self.shape()[:2], jnp.int32, x.shape[axis]), axis, mode="clip"
        )

    def take_along(self, x):
        axis = self.axis(x)
        shape = (*x.shape[:axis], self.size(), *x.shape[axis + 1 :])
        return jnp.take_along_axis(x, self.fresh(shape, jnp.int32, x.shape[axis]), axis)

    def window(self, x):
        size = x.shape[axis := self.axis(x)]
        start, part = self.fresh((), jnp.int32, size), self.random.randint(1, size)
        if self.random.random() < 0.5:
            return lax.dynamic_slice_in_dim(x, start, part, axis)
        update = self.fresh((*x.shape[:axis], part, *x.shape[axis + 1 :]), x.dtype)
        return lax.dynamic_update_slice_in_dim(x, update, start, axis)

    def sort(self, x):
        return jnp.sort(x, self.axis(x))

    def constrain(self, x):
        if self.kind == "explicit" and not self.is_automatic():
            return jax.reshard(x, self.spec(x.shape))
        dims = self.cuts(x.shape, evenly=self.random.random() < 0.5)
        spec = P(*(axes or self.random.choice([None, None, P.UNCONSTRAINED]) for axes in dims))
        return lax.with_sharding_constraint(
            x, spec if self.kind == "explicit" else NamedSharding(self.mesh, spec)
        )

    # Exact arithmetic

    def like(self, x):
        shape = [n if self.random.random() < 0.75 else 1 for n in x.shape]
        return self.fresh(tuple(shape[self.random.random() < 0.2 :]), x.dtype)

    def add(self, x):
        return x + self.like(x)

    def elementwise(self, x):
        y, iota = self.like(x), lax.broadcasted_iota(jnp.int32, x.shape, self.axis(x))
        results = [
            lambda: x * y,
            lambda: jnp.maximum(x, y),
            lambda: jnp.where(x > y, x, 2 * y),
            lambda: jnp.where(iota % 3 == 0, x, y),
            lambda: x.astype(self.random.choice(DTYPES)),
        ]
        return self.random.choice(results)()

    def matmul(self, x):
        if x.dtype == jnp.bfloat16 and max(x.shape) > 24:  # Its partial sums might round.
            x = x.astype(jnp.float32)
        letters = "abcdefgh"[: x.ndim]
        if self.random.random() < 0.5:
            return x @ self.fresh((x.shape[-1], self.size()), x.dtype)
        summed, *others = self.random.sample(letters, x.ndim)
        shared = others[: self.random.randint(0, 1)]
        second = self.random.sample([summed, *shared, "n"], len(shared) + 2)
        result = self.random.sample([*others, "n"], len(others) + 1)
        sizes = dict(zip(letters, x.shape, strict=True), n=self.size())
        other = self.fresh(tuple(sizes[letter] for letter in second), x.dtype)
        return jnp.einsum(f"{letters},{''.join(second)}->{''.join(result)}", x, other)

    def unreduced(self, x):
        """A matmul whose sum over devices is put off, past an addition."""
        name = self.random.choice(self.mesh.axis_names)
        x = jnp.repeat(self.whole(x).reshape(-1, x.shape[-1])[:8, :4], self.count([name]), 1)
        x = jax.reshard(x.astype(jnp.float32), P(None, name))
        other = jax.reshard(self.fresh((x.shape[1], self.size()), x.dtype), P(name))
        terms = jnp.matmul(x, other, out_sharding=P(unreduced={name}))
        if self.random.random() < 0.5:
            return jax.reshard(terms + terms, self.spec(terms.shape))
        return jax.shard_map(lambda term: lax.psum(term, name), out_specs=P())(terms)

    def reduce(self, x):
        axes = tuple(self.random.sample(range(x.ndim), self.random.randint(1, min(x.ndim, 2))))
        keep = {"axis": axes, "keepdims": self.random.random() < 0.3}
        results = [
            lambda: x.sum(**keep),
            lambda: x.sum(**keep),
            lambda: (x - 4).max(**keep),
            lambda: (x + 4).min(**keep),
            lambda: jnp.where(x > 1, -1, 1).prod(**keep),
            lambda: (x > 2).any(**keep),
            lambda: (x > -3).all(**keep),
        ]
        return self.random.choice(results)().astype(x.dtype)

    def cumulative(self, x):
        scan = self.random.choice([lax.cumsum, lax.cumsum, lax.cummax])
        x = x.astype(jnp.float32) if x.dtype == jnp.bfloat16 else x
        return scan(x, self.axis(x), reverse=self.random.random() < 0.3)

    def rank(self, x):
        if self.random.random() < 0.2:
            return lax.top_k(x.astype(jnp.int32), (x.shape[-1] + 1) // 2)[self.random.randrange(2)]
        return self.random.choice([jnp.argmax, jnp.argmin, jnp.argsort])(x - 4, self.axis(x))

    def scatter(self, x):
        rows = self.fresh((self.size(),), jnp.int32, x.shape[0])
        updates = self.fresh((*rows.shape, *x.shape[1:]), x.dtype)
        return x.at[rows].add(updates) if self.random.random() < 0.7 else x.at[rows].max(updates)

    def convolve(self, x):
        image = x.reshape(*(1,) * (3 - x.ndim), *x.shape[:2], -1) if x.ndim != 4 else x
        image = image.reshape(image.shape[0], -1, image.shape[-1]) if x.ndim < 3 else image
        image, spatial = image.astype(jnp.float32), image.ndim - 2
        strides = (self.random.choice([1, 1, 2]),) * spatial
        if self.random.random() < 0.25:
            window = (1, 1, *(2,) * spatial)
            return lax.reduce_window(image, -np.inf, lax.max, window, (1, 1, *strides), "SAME")
        groups = self.random.choice([1, 1, image.shape[1]])
        shape = (self.size() if groups == 1 else groups, image.shape[1] // groups, *(3,) * spatial)
        kernel = self.fresh(shape, jnp.float32)
        return lax.conv_general_dilated(image, kernel, strides, "SAME", feature_group_count=groups)

    def transposed(self, x):
        """The gradient of one step that is linear."""
        linear = ["slice", "pad", "take", "take_along", "shift", "broadcast", "matmul", "window"]
        linear += ["constrain"] * (not self.manual)
        linear += ["all_gather", "psum_scatter", "all_to_all", "ppermute"] * 2 * self.exchanges
        step = getattr(self, self.random.choice(linear))
        return jax.grad(lambda x: (step(x) ** 2).sum())(x.astype(jnp.float32))

    # Steps that round. Each adds a result, and gives its operand back.

    def floats(self, x):
        return x.astype(jnp.float32) if x.dtype == jnp.int32 else x

    def softmax(self, x):
        function = self.random.choice([jax.nn.softmax, jax.nn.log_softmax, jax.nn.standardize])
        self.rounded.append(function(self.floats(x), axis=self.axis(x)))
        return x

    def attention(self, x):
        query = jnp.atleast_2d(self.floats(x))
        shape = (*query.shape[:-2], self.size(), query.shape[-1])
        key, value = self.fresh(shape, query.dtype), self.fresh(shape, query.dtype)
        scores = jnp.einsum("...qd,...kd->...qk", query, key, preferred_element_type=jnp.float32)
        self.rounded.append(jax.nn.softmax(scores / 8).astype(query.dtype) @ value)
        return x

    def train(self, x):
        hidden, inputs = self.size(), x.astype(jnp.float32)
        first = self.fresh((x.shape[-1], hidden), jnp.float32)
        second = self.fresh((hidden, self.size()), jnp.float32)
        activation = self.random.choice([jax.nn.gelu, jnp.tanh, jax.nn.silu])

        def loss(first, second):
            return (activation(inputs @ first / 8) @ second).var() + (second**2).mean()

        self.rounded += jax.grad(loss, (0, 1))(first, second)
        return x

    # Control

    def scan(self, x):
        rows, seed = self.fresh((3, *x.shape), x.dtype), self.random.random()

        def body(carry, row):
            self.random.seed(seed)  # JAX may trace it twice.
            with self.inside():
                y = self.body(carry + row)
            return fitted(y, carry), y

        last, each = lax.scan(body, x, rows)
        return last if self.random.random() < 0.6 else each[-1]

    def cond(self, x):
        """Inside a manual computation, each device takes its own branch."""

        def branch(x):
            with self.inside(exchanges=False):
                return fitted(self.body(x), x)

        return lax.cond(x.astype(jnp.float32).sum() > 0, branch, lambda x: 1 - x, x)

    def loop(self, x):
        steps = x.astype(jnp.int32).sum() % 3
        return lax.fori_loop(0, steps, lambda i, x: small(2 * jnp.roll(x, 1, 0) + 1), x)

    # Manual computations

    def shard_map(self, x):
        names, mesh = self.mesh.axis_names, jax.sharding.get_abstract_mesh()
        is_partial = self.kind == "auto" and len(names) > 1 and self.random.random() < 0.25
        manual = tuple(self.random.sample(names, len(names) - 1)) if is_partial else names
        # In these, XLA has few collectives on a CPU, and none in bf16 or beside an axis of size 1.
        if is_partial and min(self.mesh.axis_sizes) > 1:
            return self.partly_manual(x.astype(jnp.float32), manual)
        spec, kept = self.spec(x.shape), self.cuts((1, 1), evenly=False)
        left = tuple(name for name in names if name not in kept[0] + kept[1])

        def body(part):
            with self.inside(names):
                y = jnp.atleast_2d(small(self.body(part)))
            return self.random.choice([lax.psum, lax.pmax])(y, left) if left else y

        if self.kind == "explicit" and not self.is_automatic():
            x = jax.reshard(x, spec)
        specs = {"in_specs": spec, "out_specs": P(*(axes or None for axes in kept))}
        return jax.shard_map(
            body, mesh=self.mesh if mesh.empty else mesh, **specs, check_vma=False
        )(x)

    def partly_manual(self, x, outer):
        (inner,) = (name for name in self.mesh.axis_names if name not in outer)

        def mapped(function, x, names, **mesh):
            spec = self.spec(x.shape, names=names)
            options = {"in_specs": spec, "out_specs": spec, "axis_names": set(names)}
            return jax.shard_map(function, **options, **mesh, check_vma=False)(x)

        def body(part):
            if self.random.random() < 0.6:
                part = mapped(lambda y: 2 * y + lax.psum(y, inner), part, [inner])
            return 3 * part + lax.psum(part, outer)

        return mapped(body, x, outer, mesh=self.mesh)

    def among(self):
        """Some manual axes, in any order, and how many devices they span."""
        names = tuple(self.random.sample(self.manual, self.random.randint(1, len(self.manual))))
        return names, self.count(names)

    def groups(self):
        """As `among`, but now and then in groups of any members."""
        names, count = self.among()
        sizes = [size for size in range(2, count) if count % size == 0]
        if len(names) > 1 or not sizes or self.random.random() < 0.6:
            return {"axis_name": names}, count
        members = np.reshape(
            self.random.sample(range(count), count), (-1, self.random.choice(sizes))
        )
        return {"axis_name": names, "axis_index_groups": members.tolist()}, members.shape[1]

    def divisible(self, x, count):
        axis = self.axis(x)
        return (jnp.repeat(x, count, axis) if x.shape[axis] % count else x), axis

    def psum(self, x):
        reduce = self.random.choice([lax.psum, lax.psum, lax.pmax, lax.pmin])
        first, second = reduce((x, x + 1), **self.groups()[0])
        return first + second

    def all_gather(self, x):
        tiled = x.ndim > 3 or self.random.random() < 0.7
        return lax.all_gather(x, **self.groups()[0], axis=self.axis(x), tiled=tiled)

    def psum_scatter(self, x):
        groups, count = self.groups()
        x, axis = self.divisible(x, count)
        return lax.psum_scatter(x, **groups, scatter_dimension=axis, tiled=True)

    def all_to_all(self, x):
        groups, count = self.groups()
        x, axis = self.divisible(x, count)
        return lax.all_to_all(x, **groups, split_axis=axis, concat_axis=self.axis(x), tiled=True)

    def ppermute(self, x):
        names, count = self.among()
        sides = (self.random.sample(range(count), count) for _ in range(2))
        pairs = list(zip(*sides, strict=True))
        return lax.ppermute(x, names, pairs[: self.random.choice([count, count, count // 2 + 1])])

    def axis_index(self, x):
        index = lax.axis_index(self.among()[0])
        if self.random.random() < 0.5:
            return x + index.astype(x.dtype)
        return lax.dynamic_slice_in_dim(x, index, 1, self.axis(x))

    def context(self):
        return jax.set_mesh(self.mesh) if self.kind == "explicit" else nullcontext()

    def traced(self):
        """The function, and its arguments as JAX takes them."""
        if self.kind == "pmap":
            options = {"axis_name": "x", "devices": self.mesh.devices.tolist()}
            jax.eval_shape(jax.pmap(lambda _: self(), **options), np.zeros(self.mesh.size))
            return jax.pmap(lambda *arguments: self(*arguments), **options), self.arguments

        def sharding(spec):
            return NamedSharding(self.mesh, spec)

        def wanted(result):
            return sharding(self.spec(result.shape)) if self.random.random() < 0.5 else None

        results, given = jax.eval_shape(lambda: self()), list(map(sharding, self.specs))
        out_shardings = None if self.kind == "explicit" else jax.tree.map(wanted, results)
        function = jax.jit(
            lambda *arguments: self(*arguments), out_shardings=out_shardings, keep_unused=True
        )
        return function, list(map(jax.device_put, self.arguments, given))


MOVES = ["reshape", "reshape", "transpose", "slice", "concatenate", "pad", "shift", "broadcast"]
MOVES += ["take", "take_along", "window", "sort"]
ARITHMETIC = ["add", "elementwise", "matmul", "reduce", "cumulative", "rank", "scatter"]
ARITHMETIC += ["convolve", "transposed"]
ROUNDING = ["softmax", "attention", "train"]
CONTROL = ["scan", "cond", "loop"]
COLLECTIVES = ["psum", "all_gather", "psum_scatter", "all_to_all", "ppermute", "axis_index"]


def differences(found, exact, rounded):
    for index, (ours, theirs) in enumerate(zip(found, [*exact, *rounded], strict=True)):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            yield f"result {index} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            continue
        share = 0 if index < len(exact) else 2**-5 if theirs.dtype == jnp.bfloat16 else 2e-5
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        if not (error := np.abs(ours - theirs).max()) <= share * max(np.abs(theirs).max(), 1):
            yield f"result {index} is off by {error:.3g}"


def faults(program, mode="run", save=None):
    jax.config.update("jax_use_shardy_partitioner", program.kind != "gspmd")
    with program.context():
        function, given = program.traced()
        lowered = function.lower(*given)
        exact, rounded = jax.tree.map(np.asarray, lowered.compile()(*given))
        form = program.random.choice(["lowered", "lowered", "text", "exported"])
        is_exported = form == "exported" and program.kind != "pmap"
        source = jax.export.export(function)(*given) if is_exported else lowered
    arrays, system = program.arguments, {2: "n300", 8: "t3000"}.get(program.mesh.size)
    options = program.random.choice([{}, {}, {"target": system}, {"optimize": False}])
    try:
        if form == "text" and program.kind != "pmap":
            source = tcomp.parse(lowered.as_text())
        if mode == "check":
            found = [] if (report := tcomp.check(source, *arrays, **options)).ok else [str(report)]
        elif mode == "reference":
            found = list(differences(tcomp.interpret(source, *arrays), exact, rounded))
        else:
            found = list(differences(tcomp.compile(source, **options).run(*arrays), exact, rounded))
    except Exception:
        found = [traceback.format_exc(-3)]
    if found and save:
        Path(save).mkdir(parents=True, exist_ok=True)
        Path(save, f"{program.seed}.mlir").write_text(lowered.as_text())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    for mode, what in ("reference", "the reference's values"), ("check", "tcomp.check's verdict"):
        flag = {"dest": "mode", "action": "store_const", "const": mode}
        parser.add_argument(f"--{mode}", **flag, help=f"take {what}, not the binary's values")
    parser.add_argument("--save", type=Path, help="a folder for the text of those that fail")
    args, start, failed, kinds = parser.parse_args(), time.process_time(), [], Counter()
    warnings.simplefilter("ignore")
    for seed in range(args.first, args.first + args.count):
        program = Program(seed)
        kinds[program.kind] += 1
        try:
            found = faults(program, args.mode, args.save)
        except jax.errors.JaxRuntimeError as error:
            found = [f"XLA itself fails: {error}".partition("\n")[0]]
        if found:
            failed.append(seed)
            steps = " ".join(program.steps)
            print(f"{seed}: {program.kind} on {program.mesh.axis_sizes}: {steps}", flush=True)
            print(*found, sep="\n", flush=True)
        if seed % 50 == 0:
            jax.clear_caches()
    seconds = time.process_time() - start
    print(f"{args.count - len(failed)} of {args.count} agree, in {seconds:.0f} s of CPU time")
    print(*(f"{count} {kind}" for kind, count in kinds.most_common()), sep=", ")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
