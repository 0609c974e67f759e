"""What only a process of its own can show of `to("cuda")`, and the benchmark."""

import os
import subprocess
import sys

import pytest

from tests.harness import ROOT

_START = """
import atexit, os, sys, threading
from contextlib import ExitStack

def last():
    said = refusal(assert_right, binary).partition("error: ")[2]
    print(dict(machine.alive), machine.misuses, said)

atexit.register(last)  # Before any finalizer, so that it runs after them all.

from tests.harness import refusal
from tests.runtime.gpu import gpus, standin
from tests.runtime.gpu.test_cuda import assert_right, compiled

machine, stack = standin.StandIn(), ExitStack()
if not gpus.has_real():
    stack.enter_context(machine.installed())
assert_right(binary := compiled().to("cuda"))
"""
_RELEASED = "{} [] the GPU has been released, since the interpreter is exiting"


def python(*words):
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_everything_is_freed_at_exit_while_a_thread_still_runs():
    script = """
def forever():
    try:
        while True:
            binary.run(x)
    except tcomp.Error:
        pass

import tcomp
from tests.runtime.gpu.test_cuda import integers
x = integers(5, 40)
threading.Thread(target=forever, daemon=True).start()
"""
    done = python("-c", _START + script)
    assert (done.stdout.strip(), done.stderr) == (_RELEASED, "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_is_refused_and_leaves_its_parent_whole():
    script = """
if not os.fork():
    atexit.unregister(last)
    sys.exit("forked" not in refusal(assert_right, binary))
assert os.wait()[1] == 0
assert_right(binary, seed=1)
"""
    assert python("-c", _START + script).stdout.strip() == _RELEASED


def test_the_benchmark_in_a_dry_run():
    cases = ["matmul-weight", "matmul-arguments", "distilbert-32"]
    done = python("benchmarks/cuda_speed.py", "--dry-run", "--kernels", "--cases", *cases)
    assert all(f"| {case} | sm_80" in done.stdout for case in cases)
