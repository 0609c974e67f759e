"""The pool, as a user's process sees it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pytest

import tcomp
from tcomp.runtime.native import threads
from tests.harness import graph_of, normal
from tests.runtime.native.launching import needs_vectors

pytestmark = needs_vectors


def layer(x):
    heads = (x @ normal(256, 256)).layer_norm().reshape(1, -1, 4, 64).permute(0, 2, 1, 3)
    return heads.scaled_dot_product_attention(heads, heads, is_causal=True), x.sum(0)


@pytest.fixture(scope="module")
def binary():
    return tcomp.compile(graph_of(layer, (200, 256)), target="cpu").to("native")


@pytest.mark.parametrize("count", [2, 3, 7])
def test_results_do_not_depend_on_the_count(binary, count, monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 1)
    alone = binary.run(x := normal(200, 256))
    monkeypatch.setattr(threads, "count", lambda: count)
    for _ in range(10):
        np.testing.assert_equal(binary.run(x), alone)


def test_threads_share_a_binary(binary, monkeypatch):
    inputs = [normal(200, 256, seed=i % 4) for i in range(24)]
    expected = list(map(binary.run, inputs))
    monkeypatch.setattr(threads, "count", lambda: 2)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(binary.to("native").run, inputs)), expected)


@pytest.mark.parametrize(
    ("asked", "count"), [("", 6), ("2", 2), (" 3,1", 3), ("64", 6), ("0", 6), ("many", 6)]
)
def test_the_count(asked, count, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.count() == count


def in_a_process(script, tmp_path, binary):
    binary.save(tmp_path / "a.tcb")
    start = """
        import os, signal, sys, threading, time
        import numpy as np, tcomp
        from tcomp.runtime.native import threads
        threads.count = lambda: 2
        binary = tcomp.load("a.tcb").to("native")
        x = np.ones(binary.summary()["programs"][0]["inputs"][0]["shape"], np.float32)
    """
    command = [sys.executable, "-c", dedent(start) + dedent(script)]
    return subprocess.run(
        command, cwd=tmp_path, timeout=120, check=True, capture_output=True
    ).stdout


def test_a_forked_child_runs_with_workers_of_its_own(binary, tmp_path):
    script = """
        before = binary.run(x)
        if not os.fork():
            np.testing.assert_equal(binary.run(x), before)
            print(threading.active_count(), flush=True)
            os._exit(0)
        sys.exit(os.wait()[1])
    """
    assert in_a_process(script, tmp_path, binary).split() == [b"2"]


def test_workers_sleep_between_runs(binary, tmp_path):
    script = """
        binary.run(x)
        (worker,) = (each for each in threading.enumerate() if each.name == "tcomp")
        clock, used = time.pthread_getcpuclockid(worker.ident), None
        while used != (used := time.clock_gettime_ns(clock)):  # For ever, if it spins.
            time.sleep(0.1)
        print("asleep")
    """
    assert in_a_process(script, tmp_path, binary).split() == [b"asleep"]


def test_ctrl_c_ends_a_kernel_that_would_take_minutes(tmp_path):
    def attention(x):
        keys = x.broadcast_to(1, 1, 1 << 19, 64)
        return keys.scaled_dot_product_attention(keys, keys)

    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        run = threads.run
        def interrupted(work):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            run(work)
        threads.run = interrupted
        try:
            binary.run(x)
        except KeyboardInterrupt:
            print("interrupted")
    """
    binary = tcomp.compile(graph_of(attention, (64,)), target="cpu")
    assert in_a_process(script, tmp_path, binary).split() == [b"interrupted"]


def test_code_is_linked_in_a_scattered_address_space(binary, tmp_path):
    script = """
        import mmap
        from tcomp.runtime.native import jit
        held = []
        for _ in range(20):
            pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(40)]
            held += [pages, mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, 0)]
            held.append(ready := binary.to("native"))
            pages.pop(0).close()
            jit.compiled_kernel.cache_clear()
            ready.run(x)
        print("linked")
    """
    assert in_a_process(script, tmp_path, binary).split() == [b"linked"]
