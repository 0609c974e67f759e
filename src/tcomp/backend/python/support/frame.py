"""A script's two front doors: `forward` and its command line."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from tcomp.backend.python.support.state import State, reset, session_on
from tcomp.backend.python.support.tensors import L1_SMALL, Array, cast, widen

if TYPE_CHECKING:
    import ttnn  # type: ignore[import-not-found]

    PROGRAMS: "list[Program]" = []
    STATE: dict[str, State] = {}
    opened: Callable[[int], Any] = print


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: Any
    sample: tuple[str, float, float] = ("normal", 0, 1)
    """How to draw values that exercise the program: a method of numpy's Generator."""
    state: str = ""
    """For a cache that the source takes as an argument, which a call may leave out."""
    presharded: bool = False
    """Whether the mesh's axes are in front. A call may leave them out, to give all the same."""


class Program(NamedTuple):
    name: str
    run: Callable[..., list[Array]]
    inputs: list[Input]
    outputs: list[str]
    state: dict[int, str] | None = None
    """None if it has none. Otherwise, by position, the outputs that are caches."""


def forward(device: Any, *arrays: Any, function: str | int | None = None) -> list[Array]:
    """Run a program, by name or number if there are several: numpy arrays in, a list of them out.

    The first call sends the program's weights to `device`, where they stay. So does its state,
    which each call finds as the last one left it, until `reset(device)`.
    """
    program = choose(function)
    if len(arrays) != len(inputs := taken(program, len(arrays))):
        names = [wanted.name for wanted in inputs]
        raise ValueError(f"the program takes the arrays {names}, but got {len(arrays)}")
    with np.errstate(all="ignore"):
        conformed = list(map(conform, arrays, inputs))
        if program.state is None:
            results = program.run(device, *conformed)
        else:
            results = run_with_state(program, device, conformed)
    return [np.array(result, order="C") for result in results]


def taken(program: Program, count: int) -> list[Input]:
    """A call with `count` arrays gives all the caches that are arguments, or none."""
    return [each for each in program.inputs if count >= len(program.inputs) or not each.state]


def given_back(program: Program, count: int) -> list[int]:
    """The outputs that such a call gets. A cache only if it passed one, or would get nothing."""
    every = list(range(len(program.outputs)))
    if any(each.state for each in taken(program, count)):
        return every
    return [i for i in every if i not in (program.state or {})] or every


def run_with_state(program: Program, device: Any, arrays: list[Array]) -> list[Array]:
    pairs = list(zip(taken(program, len(arrays)), arrays, strict=True))
    with session_on(device).changing({each.state: x for each, x in pairs if each.state}) as state:
        results = program.run(device, state, *(x for each, x in pairs if not each.state))
    caches, rest = program.state or {}, iter(results)
    others = {i: next(rest) for i in range(len(program.outputs)) if i not in caches}
    return [
        STATE[caches[i]].read(state[caches[i]]) if i in caches else others[i]
        for i in given_back(program, len(arrays))
    ]


def choose(function: str | int | None) -> Program:
    matches = [each for i, each in enumerate(PROGRAMS) if function in (None, each.name, i)]
    if len(matches) != 1:
        names = dict(enumerate(each.name for each in PROGRAMS))
        raise ValueError(f"function must be one of {names}, by name or number, not {function!r}")
    return matches[0]


def conform(given: Any, wanted: Input) -> Array:
    """Floats may come in any float type, and integers in any type that holds the same values."""
    array, dtype = np.asarray(given), np.dtype(wanted.dtype)
    if wanted.presharded and array.shape == wanted.shape[2:]:
        array = np.broadcast_to(array, wanted.shape)
    result = cast(array, dtype)
    if dtype.kind in "biu":
        fits = array.dtype.kind in "biu" and np.array_equal(array, result)
    else:
        fits = widen(array).dtype.kind == "f" and np.array_equal(np.isinf(array), np.isinf(result))
    if array.shape != wanted.shape or not fits:
        raise ValueError(
            f"{wanted.name!r} needs shape {wanted.shape} and values of {dtype}, "
            f"got shape {array.shape} and values of {array.dtype}"
        )
    return result


def read_inputs(paths: list[str], program: Program) -> list[Array]:
    arrays: list[Array] = []
    for path in paths:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            arrays.append(loaded)
            continue
        with loaded:
            for i, (name, *_) in enumerate(taken(program, len(loaded))):
                if not (keys := [key for key in (name, f"arg{i}", f"arr_{i}") if key in loaded]):
                    raise ValueError(f"{path} has no array {name!r}")
                arrays.append(loaded[keys[0]])
    return [array.view(bfloat16) if array.dtype == "V2" else array for array in arrays]


def sample_inputs(seed: int, program: Program) -> list[Array]:
    random = np.random.default_rng(seed)
    return [
        cast(getattr(random, method)(first, second, shape), dtype)
        for _, shape, dtype, (method, first, second), *_ in program.inputs
    ]


def results_path(name: str, inputs: list[str]) -> Path:
    path = Path(f"{name.removesuffix('.npz')}.npz").resolve()
    for kept in (*map(Path, inputs), Path(__file__).with_suffix(".weights.npz")):
        if path.exists() and kept.exists() and path.samefile(kept):
            raise ValueError(f"-o {name} would overwrite {kept}")
    return path


def write_results(path: Path, results: list[Array]) -> None:
    """An old file stays until the new one is complete."""
    named: dict[str, Any] = {
        f"out{i}": widen(result) if result.dtype == bfloat16 else result
        for i, result in enumerate(results)
    }
    with TemporaryDirectory(dir=path.parent) as folder:
        np.savez(draft := Path(folder, path.name), **named)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


@contextmanager
def opened_card(device_id: int = 0) -> Iterator[Any]:
    device = ttnn.open_device(device_id=device_id, l1_small_size=L1_SMALL)
    try:
        yield device
    finally:
        ttnn.close_device(device)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a program on a Tenstorrent device.")
    add = parser.add_argument
    add("--function", metavar="NAME", help="which program, by name (default: all)")
    add("--program-index", type=int, dest="function", metavar="N", help="or by number")
    add("--input", action="append", metavar="FILE", help=".npy files in order, or one .npz by name")
    add("--seed", type=int, default=0, help="for random arguments, if there is no --input")
    add("--device-id", type=int, default=0, metavar="N")
    add("-o", dest="output", metavar="FILE.npz", help="write the results as out0, out1, ...")
    args = parser.parse_args()

    every = args.function is None and not (args.input or args.output)
    try:
        output = args.output and results_path(args.output, args.input or [])
        runs = []
        for function in range(len(PROGRAMS)) if every else [args.function]:
            program = choose(function)
            given = args.input and read_inputs(args.input, program)
            runs.append((function, program, given or sample_inputs(args.seed, program)))
        with opened(args.device_id) as device:
            for function, program, arrays in runs:
                reset(device)
                results = forward(device, *arrays, function=function)
                names = [program.outputs[i] for i in given_back(program, len(arrays))]
                for name, result in zip(names, results, strict=True):
                    print(f"{program.name} {name}: {result.dtype} {result.shape}")
                    print(np.array2string(widen(result), threshold=32))
        if output:
            write_results(output, results)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
