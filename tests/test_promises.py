"""What a release promised stays: a line may be added to `interface.txt`, and none may change."""

import argparse
import inspect
from dataclasses import fields
from pathlib import Path

import tcomp
from tcomp import pipelines
from tcomp.cli import parser
from tcomp.core.options import Options
from tcomp.dialects.ttir import TTIR
from tcomp.runtime.engine import ON_THE_CPU
from tests.harness import SAMPLES, graph_of

PINNED = Path(__file__).with_name("interface.txt")
_NOT_BUILT_BY_USERS = ("tcomp.Binary.__init__", "tcomp.Session.__init__", "tcomp.Tensor.__init__")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def described(name, thing):
    yield name + (signature(thing) if inspect.isfunction(thing) else "")
    if inspect.isclass(thing):
        for member, value in inspect.getmembers(thing):
            is_ours = inspect.isroutine(value) and str(getattr(value, "__module__", "")).startswith(
                "tcomp"
            )
            if is_ours and (member.startswith("__") or not member.startswith("_")):
                yield f"{name}.{member}{signature(value)}"
            elif isinstance(value, property) and not member.startswith("_"):
                yield f"{name}.{member}"


def keys(prefix, value):
    if isinstance(value, list):
        yield from keys(f"{prefix}[]", value[0])
    elif isinstance(value, dict) and not prefix.endswith((".ops", "_ops")):
        for key, item in value.items():
            yield from keys(f"{prefix}.{key}", item)
    else:
        yield prefix


def interface():
    for module in (tcomp, tcomp.testing, tcomp.tiling):
        for name in module.__all__:
            lines = described(f"{module.__name__}.{name}", getattr(module, name))
            yield from (line for line in lines if not line.startswith(_NOT_BUILT_BY_USERS))
    report = tcomp.check(SAMPLES / "mlp.mlir")
    yield from (f"report.{name}" for name in dir(report) if not name.startswith("_"))
    yield from (f"option {name}={value!r}" for name, value in vars(Options()).items())
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        for action in command._actions:
            for flag in action.option_strings:
                choices = action.choices or [""]
                if flag == "--device":  # `cuda:N` is no fixed list.
                    choices = map(action.type, (*ON_THE_CPU, "emulator", "cuda", "cuda:1"))
                yield from (f"tcomp {name} {flag} {choice}".strip() for choice in choices)
    for name, step in pipelines.passes().items():
        yield from (
            f"pass {name} {option}".strip()
            for option in ["", *(field.name for field in fields(step))]
        )
    graph = graph_of(lambda x: x.max_pool2d(1), (1, 2, 2, 2))
    graph.state([0.0], "f32")
    yield from keys("summary", tcomp.inspect(graph))


def test_the_interface_is_the_pinned_one():
    now, pinned = set(interface()), set(PINNED.read_text().splitlines())
    assert pinned - now == set(), "this breaks programs that were written against a release"
    ops = tuple(f"tcomp.Tensor.{op.name.removeprefix('ttir.')}(" for op in TTIR.operations)
    new = {line for line in now - pinned if not line.startswith(ops)}  # An op's row pins those.
    assert new == set(), f"add these to {PINNED.name}, if they are to stay for ever"
