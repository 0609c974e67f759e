"""StableHLO's own test programs, each of which checks its result: a few of every family."""

import re
from itertools import groupby

import pytest

import tcomp
from tests.harness import cli


def sample(corpus):
    def family(path):
        return re.split(r"_(?:b?float|u?int|bool)", path.stem)[0]

    for _, paths in groupby(sorted((corpus / "stablehlo").glob("*.mlir"), key=family), family):
        first, *others = sorted(paths)
        yield from [first, *others[-1:]]


@pytest.mark.parametrize("flags", [[], ["--target=cpu", "--device=native"]])
def test_programs_pass_their_own_checks(corpus, flags):
    outcomes = {path.name: cli("run", path, *flags) for path in sample(corpus)}
    assert len(outcomes) > 150
    assert {name: outcome.err for name, outcome in outcomes.items() if outcome.status} == {}


def test_the_reference_passes_them_too(corpus):
    """It raises, as the runtime does, if a check fails."""
    for path in list(sample(corpus))[::2]:
        assert tcomp.interpret(path)
