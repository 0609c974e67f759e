"""What tcomp says of ops that are sharded, in L1 or under a config, against the mock P150.

The mock finds the least L1 that each op runs in. Then both are asked about four amounts of free L1,
from half of that to twice it. One tensor holds the rest.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from l1 import QUIET
from l1_dump_cases import COLUMNS, ROWS, TILE, Case, Tensor, case, parts

import tcomp
from tcomp.targets.tenstorrent import DEVICES

MOCK = Path(__file__).absolute().with_name("l1_dump_mock.py")
CAPACITY = DEVICES["p150"].l1_capacity
ATTRIBUTES = {
    "device_compute_kernel_config": "compute_config",
    "sdpa_program_config": "program_config",
}


def type_of(tensor: Tensor) -> str:
    *leading, rows, columns = (1,) * (len(tensor.shape) < 2) + tuple(tensor.shape)
    unit, (space, _, kind) = TILE if tensor.tiled else 1, tensor.memory.partition(" ")
    sizes, indices = [*leading, unit * parts(rows, unit)], range(len(tensor.shape))
    row = " + ".join(f"d{i} * {math.prod(sizes[i + 1 :])}" for i in indices[:-1]) or "0"
    linear = f"({', '.join(f'd{i}' for i in indices)}) -> ({row}, d{indices[-1]})"
    shard = "x".join(str(parts(n, unit)) for n in tensor.shard or (math.prod(sizes), columns))
    cell = f"!ttcore.tile<32x32, {tensor.dtype}>" if tensor.tiled else tensor.dtype
    layout = "{}, <{}x{}>, ".format(linear, *tensor.grid)
    layout += f"memref<{shard}x{cell}, #ttnn.buffer_type<{space}>>"
    if space != "system_memory":
        layout += f", <{kind}_sharded>" if kind else ", <interleaved>"
    element = cell if tensor.dtype.startswith("bfp") else tensor.dtype
    return f"tensor<{'x'.join(map(str, tensor.shape))}x{element}, #ttnn.ttnn_layout<{layout}>>"


def written(op: Case) -> Iterator[str]:
    integer = "si32" if "pool" in op.op or op.op == "softmax" else "i32"
    for key, value in op.properties.items():
        if isinstance(value, list):
            yield f"{key} = array<i32: {', '.join(map(str, value))}>"
        else:
            yield f"{key} = {str(value).lower()}" + f" : {integer}" * (type(value) is int)
    for name, fields in op.configs.items():
        words = {
            key: f"#ttnn.core_coord<{x[0]}, {x[1]}>" if type(x) is tuple else str(x).lower()
            for key, x in fields.items()
        }
        body = words.values() if "slice" in name else map(" = ".join, words.items())
        key = "matmul_program_config" if "matmul" in name else ATTRIBUTES.get(name, name)
        yield f"{key} = #ttnn.{name}<{', '.join(body)}>"
    if "norm" in op.op or "attention" in op.op:
        given = ", ".join(str(int(operand is not None)) for operand in op.operands)
        yield f"operandSegmentSizes = array<i32: {given}>"


def source(op: Case, free: int) -> str:
    """The op, as tt-xla would dump it, while one more argument holds all but so much of L1."""
    crowd = Tensor([ROWS * COLUMNS, max((CAPACITY - free) // 2, 8)], memory="l1", tiled=False)
    *types, held = (type_of(tensor) for tensor in (*op.operands, crowd) if tensor)
    names, result = [f"%a{i}" for i in range(len(types))], type_of(op.result)
    arguments = ", ".join(map("{}: {}".format, [*names, "%crowd"], [*types, held]))
    if op.op == "conv2d":
        names, types = [*names, "%device"], [*types, "!ttnn.device"]
    return f"""module attributes {{mhlo.num_replicas = 1 : i32}} {{
  ttcore.device @default_device = <workerGrid = #ttcore.grid<{ROWS}x{COLUMNS}>>
  func.func @main({arguments}) -> {result} {{
    %device = "ttnn.get_device"() : () -> !ttnn.device
    %0 = "ttnn.{op.op}"({", ".join(names)}) <{{{", ".join(written(op))}}}>
      : ({", ".join(types)}) -> {result}
    return %0 : {result}
  }}
}}"""


def fits(op: Case, free: int) -> bool:
    try:
        tcomp.compile(tcomp.parse(source(op, free)), target="p150")
    except tcomp.Error as error:
        if "does not fit" not in str(error):
            raise
        return False
    return True


def trials(seeds: Sequence[int], python: str, descriptor: Path) -> dict[int, dict[str, Any]]:
    """A case that ends the mock's process is left out, and the rest go on."""
    environment = os.environ | QUIET | {"TT_METAL_MOCK_CLUSTER_DESC_PATH": str(descriptor)}
    answers: dict[int, dict[str, Any]] = {}
    while pending := [seed for seed in seeds if seed not in answers]:
        with TemporaryDirectory() as folder:
            command = [python, str(MOCK), *map(str, pending)]
            run = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )
        if run.returncode > 0:
            sys.exit(run.stderr)
        lines = [line for line in run.stdout.splitlines() if line.startswith("verdict ")]
        answers |= dict(json.loads(line[8:]) for line in lines)
        if len(lines) < len(pending):
            answers[pending[len(lines)]] = {"refusal": f"it died of signal {-run.returncode}"}
    return answers


def compare(answers: dict[int, dict[str, Any]]) -> bool:
    counts = defaultdict[str, Counter[str]](Counter)
    for seed, answer in answers.items():
        family, op = case(seed)
        if "refusal" in answer:
            print(f"{family} {seed}: left out, as it is not valid: {answer['refusal'][-160:]}")
            continue
        op = op._replace(result=Tensor(*answer["result"]))
        for free, runs in answer["verdicts"]:
            said = fits(op, free)
            outcomes = ["runs" if runs else "is refused"]
            if said != runs:
                outcomes.append("wrongly fits" if said else "wrongly refused")
                print(f"{family} {seed}: {outcomes[-1]} in {free:,} (least {answer['least']:,})")
            for row in (family, "all"):
                counts[row].update(outcomes)
    columns = "is refused", "wrongly fits", "runs", "wrongly refused"
    print(f"{'':20}", *(f"{column:>15}" for column in columns))
    for row in sorted(counts, key="all".__eq__):
        print(f"{row:20}", *(f"{counts[row][column]:15}" for column in columns))
    return not counts["all"]["wrongly fits"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has ttnn 0.81.1")
    parser.add_argument("--mock", required=True, type=Path, help="a P150's cluster descriptor")
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--count", type=int, default=220)
    args = parser.parse_args()
    python = str(Path(shutil.which(args.python) or args.python).absolute())
    seeds = range(args.seed, args.seed + args.count)
    sys.exit(not compare(trials(seeds, python, args.mock.resolve())))


if __name__ == "__main__":
    main()
