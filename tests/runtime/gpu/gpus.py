"""The GPU that a test of `to("cuda")` gets: this machine's if it has one, or else a stand-in."""

import gc
from contextlib import contextmanager, nullcontext
from functools import cache
from unittest import mock

import tcomp
from tcomp.runtime.devices.gpu.cuda import card, driver
from tests.runtime.gpu.standin import StandIn


class Gpu:
    def __init__(self, is_real):
        self.is_real, self.card = is_real, card.find(driver.load(), 0, "sm_80")
        self.calls = []
        """The name and arguments of each call of the driver."""

    def count(self, name):
        return sum(called == name for called, _ in self.calls)

    @property
    def uploaded(self):
        """Bytes."""
        return sum(arguments[2] for name, arguments in self.calls if "HtoD" in name)


@cache
def has_real():
    try:
        card.find(driver.load(), 0, "sm_80")
    except tcomp.Error:
        return False
    return True


@contextmanager
def standing_in(**machine):
    """By the end, the driver must have seen no misuse, and have got everything back."""
    has_real()
    with StandIn(**machine).installed() as standin:
        yield standin
        if standin.alive:
            gc.collect()
    assert not standin.misuses
    assert not standin.alive


@contextmanager
def watched():
    call = driver.Driver.call

    def noting(self, name, *arguments):
        gpu.calls.append((name, arguments))
        call(self, name, *arguments)

    with nullcontext() if has_real() else standing_in():
        gpu = Gpu(has_real())
        with mock.patch.object(driver.Driver, "call", noting):
            yield gpu


def devices_for(target):
    """Where its kernels can run here."""
    is_here = has_real() and target in card.find(driver.load(), 0, "sm_80").chips
    return ["emulator", *["cuda"] * is_here]
