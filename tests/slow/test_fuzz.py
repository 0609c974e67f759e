"""Random graphs on a target of every family."""

import pytest

from tests.fuzz.test_fuzz import assert_no_alarm

ONCE_FAILED = [
    1197, 2376, 11111, 11181, 31096, 33602, 33887, 33997, 42030, 47409, 62323, 65442, 73569,
    100810, 210603, 212967,
]  # fmt: skip


@pytest.mark.parametrize("number", [*range(14), *ONCE_FAILED])
def test_on_every_family(number):
    assert_no_alarm(number, quick=False)


@pytest.mark.parametrize("number", range(48, 120))
def test_on_one_target(number):
    assert_no_alarm(number, quick=True)
