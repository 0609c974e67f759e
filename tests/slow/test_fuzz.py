"""Random graphs on a target of every family, and more random changes of layout."""

import pytest

from tests.fuzz.test_fuzz import assert_no_alarm
from tests.transforms.ttmetal import test_regrid as regrid

ONCE_FAILED = [
    1197, 2376, 11111, 11181, 31096, 33602, 33887, 33997, 42030, 47409, 62323, 65442, 73569,
    100810, 210603, 212967,
]  # fmt: skip


@pytest.mark.parametrize("number", [*range(14), *ONCE_FAILED])
def test_on_every_family(number):
    assert_no_alarm(number, quick=False)


@pytest.mark.parametrize("number", range(32, 120))
def test_on_one_target(number):
    assert_no_alarm(number, quick=True)


@pytest.mark.parametrize("number", range(regrid.SEEDS, 80))
def test_more_changes_of_layout(number):
    regrid.test_map_grid_tiling_and_memory_change_at_once(number)
