"""Damaged text and damaged binaries: each must give a result or a `tcomp.Error`, and soon.

python -m tests.fuzz.mutation text|binary FIRST COUNT [FILE.mlir]...
"""

import random
import re
import signal
import sys
import tempfile
import traceback
import warnings
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import tcomp
from tcomp.binary.header import HEADER_SIZE, PREFIX, SIZES
from tcomp.checker.inputs import generate
from tests.fuzz.graphs import Builder
from tests.harness import SAMPLES, cli

_TOKEN = re.compile(r"[A-Za-z_][A-Za-z_.]*|\d+|\s+|.")
_NUMBERS = ["0", "1", "2", "3", "7", "33", "-1", "-7", "65536", str(2**31), str(2**63), "1.5", "?"]
_SECONDS = 10
_SMALL = 1 << 22
"""A program is run only if its tensors take at most so many bytes."""


@cache
def texts():
    """The samples, and random graphs at each stage of each target."""
    found = [path.read_text() for path in sorted(SAMPLES.rglob("*.mlir"))]
    stages = ["ttir", "ttir", "ttnn", "ttir", "linalg", "aie"]
    with tempfile.TemporaryDirectory() as folder:
        for number in range(30):
            Path(folder, "a.mlir").write_text(str(Builder(number).build()[0]))
            found.append(cli("compile", Path(folder, "a.mlir"), "--emit", stages[number % 6]).out)
    return [text for text in found if len(text) < 12_000]


def mutated_text(choose, text):
    tokens = _TOKEN.findall(re.sub(r"//.*", "", text))
    for _ in range(choose.choice([1, 1, 1, 2, 4])):
        at, kind = choose.randrange(len(tokens)), choose.random()
        numbers = [i for i, token in enumerate(tokens) if token.isdigit()]
        if kind < 0.35 and numbers:
            tokens[choose.choice(numbers)] = choose.choice(_NUMBERS)
        elif kind < 0.5 and numbers:  # Everywhere, so that the types still agree.
            old, new = tokens[choose.choice(numbers)], choose.choice(_NUMBERS)
            tokens = [new if token == old else token for token in tokens]
        elif kind < 0.7:
            words = [i for i, token in enumerate(tokens) if token[0].isalpha()]
            tokens[choose.choice(words)] = tokens[choose.choice(words)]
        elif kind < 0.85:
            tokens[at : at + choose.choice([1, 2, 3, 6])] = [" "]
        elif kind < 0.92:
            tokens.insert(at, choose.choice(tokens))
        else:
            lines = "".join(tokens).splitlines(keepends=True)
            lines[choose.randrange(len(lines))] = choose.choice([" ", choose.choice(lines)])
            tokens = _TOKEN.findall("".join(lines))
    return "".join(tokens)


def exercise(binary, choose):
    binary.summary()
    for index, program in enumerate(binary._package.programs):
        if sum(tensor.spec.nbytes for tensor in program.tensors) <= _SMALL:
            binary.run(*generate(program), function=index, strict=choose.random() < 0.3)


def text_trial(number, originals):
    choose = random.Random(number)
    source = tcomp.parse(mutated_text(choose, choose.choice(originals)))
    str(source)
    exercise(tcomp.compile(source), choose)


@cache
def binaries():
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for text in texts():
            tcomp.compile(tcomp.parse(text)).save(Path(folder, "a.tcb"))
            found.append(Path(folder, "a.tcb").read_bytes())
    return [data for data in found if len(data) < 60_000]


def binary_trial(number, folder):
    """The checksum is made right again, so that the damage reaches the loader."""
    choose = random.Random(number)
    data = bytearray(choose.choice(binaries()))
    table_size, _ = SIZES.unpack_from(data, PREFIX.size)
    for _ in range(choose.choice([1, 1, 2, 5])):
        at = HEADER_SIZE + choose.randrange(table_size)
        at -= at % 4 * (choose.random() < 0.7)
        data[at] = choose.choice([0, 1, 2, 255, data[at] ^ 1 << choose.randrange(8)])
    magic, version, _ = PREFIX.unpack_from(data)
    PREFIX.pack_into(data, 0, magic, version, zlib.crc32(data[PREFIX.size :]))
    path = Path(folder, f"{number}.tcb")
    path.write_bytes(data)
    try:
        exercise(tcomp.load(path), choose)
    finally:
        path.unlink()


class Hang(BaseException):
    pass


def _interrupt(*_):
    raise Hang


def main(kind, first, count, *files):
    originals, tally = [Path(file).read_text() for file in files] or texts(), Counter()
    binaries()  # Outside any trial, where its own refusal would pass for that of a damaged one.
    signal.signal(signal.SIGVTALRM, _interrupt)
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(int(first), int(first) + int(count)):
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS)
            try:
                text_trial(number, originals) if kind == "text" else binary_trial(number, folder)
                tally["ran"] += 1
            except tcomp.Error:
                tally["refused"] += 1
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [
                    f"{Path(f.filename).name}:{f.lineno}" for f in frames if "tcomp" in f.filename
                ]
                print(number, ours[-2:], repr(error)[:150], flush=True)
                tally["crashed"] += 1
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(dict(tally))
    return bool(tally["crashed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
