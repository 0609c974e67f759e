"""Run a binary, or compile a source and run it."""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from tcomp.binary.globals import state_ports
from tcomp.binary.model import Program
from tcomp.checker.compare.arrays import Calibration, compare
from tcomp.checker.inputs import generate
from tcomp.cli import flags
from tcomp.cli.profile import profile
from tcomp.cli.status import Status
from tcomp.core import progress
from tcomp.core.array_files import count_arrays, read_arrays, write_arrays
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.core.errors import Error, plural
from tcomp.core.interop import as_array, widens
from tcomp.runtime.arguments import conform, parameters, passed, returned
from tcomp.runtime.binary import Binary
from tcomp.runtime.engine import is_cuda
from tcomp.runtime.watcher import timing_ops

_PRINTED_WHOLE = 16
_AT_ONCE = 1 << 16
"""Elements, so that describing a result takes no more memory than it does."""


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_file(parser)
    flags.add_compile_flags(parser)
    flags.add_run_flags(parser)


def run(args: argparse.Namespace) -> int:
    flags.check_run_flags(args, [args.file])
    if not (args.golden or args.identity) and {args.atol, args.rtol, args.pcc} != {None}:
        raise Error(
            "--atol, --rtol and --pcc need something to compare with: --golden or --identity"
        )
    with progress.shown(args.file):
        package = flags.package(args)
    binary, status = Binary(package, args.device), Status.DONE
    for index in flags.chosen_programs(args, package.programs):
        program = package.programs[index]
        with progress.shown(args.file):
            inputs = inputs_for(args, program)
            results, timing = execute(args, binary, index, inputs)
        print(f"program {index} @{program.name}", *timing, sep="\n")
        for name, result in zip(_result_names(program, inputs), results, strict=True):
            print(f"  {name} ({TensorSpec.of(result)}) {_describe(result)}")
        status = max(status, deliver(args, program, inputs, results))
    return status


def inputs_for(args: argparse.Namespace, program: Program) -> list[Array]:
    if not args.input:
        return generate(program, args.init, args.seed)
    count = count_arrays(args.input) if state_ports(program) else -1
    wanted = parameters(program, passed(program, count))
    given = read_arrays(args.input, [each.name for each in wanted], "arg")
    return conform(given, wanted, program.location)


def _result_names(program: Program, inputs: Sequence[Array]) -> list[str]:
    return [program.outputs[i].name for i in returned(program, len(inputs))]


def execute(
    args: argparse.Namespace, binary: Binary, index: int, inputs: Sequence[Array]
) -> tuple[list[Array], list[str]]:
    """The results, and what the flags ask to hear of the time."""
    times, lines = [], []
    for number in range(args.loops):
        progress.show(f"run {number + 1} of {args.loops}")
        start = time.perf_counter()
        results = binary.run(*inputs, function=index, strict=args.strict)
        times.append(time.perf_counter() - start)
    on_cuda = is_cuda(args.device)
    where = f"on {args.device}, with its copies" if on_cuda else "on this CPU"
    if args.loops > 1:
        lines.append(f"  {args.loops} runs, median {np.median(times) * 1e3:.3f} ms {where}")
    if args.profile:
        with timing_ops() as timings:
            for _ in range(args.loops):
                binary.run(*inputs, function=index)
        lines += profile(timings, args.loops, binary.summary()["target"], on_cuda)
    return results, lines


def deliver(
    args: argparse.Namespace, program: Program, inputs: Sequence[Array], results: Sequence[Array]
) -> Status:
    """Write and compare the results, as the flags ask."""
    names = _result_names(program, inputs)
    if args.output:
        write_arrays(args.output, dict(zip(names, results, strict=True)))
    expectations: list[tuple[str, Sequence[Array], Calibration | None]] = []
    if args.golden:
        golden = read_arrays(args.golden, names, "out")
        expectations.append(("golden", list(map(_as_saved_from, golden, results)), None))
    if args.identity:
        if not 0 < len(results) <= len(inputs):
            counts = f"{plural(len(results), 'result')} and {plural(len(inputs), 'argument')}"
            raise Error(
                f"--identity pairs results with arguments, and there are {counts}", program.location
            )
        expectations.append(("identity", inputs, Calibration()))
    status = Status.DONE
    for kind, arrays, calibration in expectations:
        for name, result, expected in zip(names, results, arrays, strict=False):
            if expected.dtype == bool and DType.of(result.dtype) is DType.BF16:
                result = result != 0  # As tt-mlir's runtime reads a truth value.
            comparison = compare(result, expected, flags.tolerance(args), calibration)
            print(f"  {name} {kind} {comparison}")
            status = status if comparison.ok else Status.DIFFERENT
    return status


def _as_saved_from(golden: Array, result: Array) -> Array:
    """numpy saves bf16 as f32, and computes in f64 and i64 by default."""
    golden, dtype = as_array(golden), DType.of(result.dtype)
    if widens(golden, dtype):
        return convert(golden, dtype)
    if golden.dtype.name == "int64" and result.dtype.kind in "iu":
        narrowed = convert(golden, dtype)
        return narrowed if np.array_equal(narrowed, golden) else golden
    return convert(golden, dtype) if dtype.is_float and golden.dtype.kind == "f" else golden


def _describe(result: Array) -> str:
    if result.size <= _PRINTED_WHOLE:
        shown = result.astype(np.float64) if DType.of(result.dtype).is_float else result
        return " ".join(np.array2string(shown, precision=6, separator=", ").split())
    count, low, high, share = 0, np.inf, -np.inf, 0.0
    for part in np.array_split(result.ravel(), result.size // _AT_ONCE + 1):
        finite = (values := part.astype(np.float64))[np.isfinite(values)]
        count, share = count + finite.size, share + (finite / result.size).sum()
        low, high = finite.min(initial=low), finite.max(initial=high)
    others = f"{result.size - count:,} not finite"
    if not count:
        return others
    spread = f"min {low:.6g}, max {high:.6g}, mean {share * (result.size / count):.6g}"
    return spread if count == result.size else f"{spread}, {others}"
