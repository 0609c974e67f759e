"""Random programs that share random state, in sessions, against the reference stepped by hand.

Values are small whole numbers, so every type is exact and the results must be equal.

python -m tests.fuzz.sessions FIRST COUNT [--target sm_80 --device emulator]
"""

import argparse
import random
import sys
import traceback

import numpy as np

import tcomp
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import DType, convert
from tcomp.ir.functions import programs
from tcomp.ir.state import states
from tcomp.pipelines.driver import load_ttir

SETTINGS = [
    ("cpu", "numpy", False),
    ("cpu", "native", False),
    ("wormhole", "numpy", False),
    ("wormhole", "native", False),
    ("wormhole", "cpu", True),
    ("sm_80", "cpu", False),
    ("gfx942", "cpu", True),
    ("npu2", "cpu", False),
]
"""A target, a device, and whether to be strict."""
_STEPS = 6


class Bundle(random.Random):
    """All tensors have one type, so any may be a result or the next value of any state."""

    def __init__(self, number):
        super().__init__(number)
        self.numpy = np.random.default_rng(number)
        self.dtype = DType.of(self.choice(["f32", "f32", "bf16", "i32"]))
        self.side = self.choice([1, 3, 8, 32, 33])
        self.shape = (1, self.choice([1, 2]), self.side, self.side)
        self.initial = {name: self.first_value() for name in "abc"[: self.randint(1, 3)]}
        self.graphs = {name: self.graph() for name in "fg"[: self.randint(1, 2)]}

    def values(self):
        return convert(self.numpy.integers(-3, 4, self.shape), self.dtype)

    def first_value(self):
        return self.choice(
            [self.values(), np.full(self.shape, self.randint(0, 1), self.dtype.numpy)]
        )

    def arguments(self):
        return [self.values(), np.int32([self.randint(0, self.side // 2)])]

    def graph(self):
        g = tcomp.Graph()
        x, position = g.input(self.shape, self.dtype), g.input((1,), "i32")
        names = self.sample(sorted(self.initial), self.randint(1, len(self.initial)))
        held = [g.state(self.initial[name], name=name) for name in names]
        pool, newest = [x, g.constant(self.first_value()), *held], list(held)
        for _ in range(self.randint(0, 6)):
            which = self.randrange(len(held))
            first = self.choice([newest[which], newest[which], self.choice(pool)])
            pool.append(made := self.made(g, first, self.choice(pool), x, position))
            newest[which] = self.choice([made, made, newest[which]])
        for state, last in zip(held, newest, strict=True):
            g.assign(state, self.choice([last, last, self.choice(held), self.choice(pool)]))
        for result in self.choices([*pool, *held, *newest], k=self.randint(0, 3)):
            g.output(self.choice([result, result, result.reshape(-1), result[:, :, :1]]))
        return g

    def made(self, g, a, b, x, position):
        side, half = self.side, (self.side + 1) // 2
        order = np.eye(side)[self.numpy.permutation(side)]
        rows = position.reshape(1, 1, 1, 1).broadcast_to((*self.shape[:2], 1, side))
        return self.choice(
            [
                lambda: a + x,
                lambda: -a,
                lambda: a.maximum(b),
                lambda: (x > 0).where(a, b),
                lambda: a.transpose(),
                lambda: a.reverse(2),
                lambda: a.reshape(-1).reshape(self.shape),
                lambda: a[:, :, -1:].broadcast_to(self.shape),
                lambda: g.concat([a[:, :, half:], b[:, :, :half]], 2),
                lambda: a @ g.constant(order, self.dtype),
                lambda: a.scatter(rows, b[:, :, :1], 2),
                lambda: a.update_cache(b[:, :, -1:], position),
                lambda: a.update_cache(b[:, :, :1], position),
                lambda: a.fill_cache(b[:, :, side - half :], position),
                lambda: a.fill_cache(b[:, :, side - half :]),
            ]
        )()


def trial(number, target, device, strict):
    """Two sessions take turns at random. Raises `AssertionError` where one goes astray."""
    bundle = Bundle(number)
    functions = dict(zip(bundle.graphs, programs(load_ttir(bundle.graphs)), strict=True))
    binary = tcomp.compile(bundle.graphs, target=target, optimize=number % 5 > 0).to(device)
    sessions, earlier = [(binary.session(), dict(bundle.initial)) for _ in range(2)], []
    for step in range(_STEPS):
        (session, by_hand), name = sessions[step % 3 == 2], bundle.choice(sorted(functions))
        arguments, own = bundle.arguments(), states(functions[name])
        expected = interpret(functions[name], [*arguments, *(by_hand[each.name] for each in own)])
        expected = [x.copy() for x in expected]
        by_hand |= {each.name: expected[each.result] for each in own}
        results = session.run(*arguments, function=name, strict=strict)
        earlier += zip(results, expected[: len(expected) - len(own)], strict=True)
        for array in arguments:
            array[...] = 0
        held = [(x, its[key]) for each, its in sessions for key, x in each.state().items()]
        for actual, wanted in (*earlier, *held):
            where = f"bundle {number} on {target} and {device}, step {step}"
            np.testing.assert_array_equal(actual, wanted, where, strict=True)


def main():
    parser = argparse.ArgumentParser()
    for name in ("first", "count"):
        parser.add_argument(name, type=int)
    parser.add_argument("--target")
    parser.add_argument("--device", default="cpu")
    args, failed = parser.parse_args(), 0
    for number in range(args.first, args.first + args.count):
        turn = SETTINGS[number % len(SETTINGS)]
        settings = (args.target, args.device, False) if args.target else turn
        try:
            trial(number, *settings)
        except Exception:
            print(number, *settings, traceback.format_exc(limit=-2), flush=True)
            failed += 1
    print(f"{failed} of {args.count} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
