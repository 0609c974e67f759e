"""An estimate of a Tenstorrent program's time, from a few physical rules and no run.

The ops follow one another as in a trace, and every chip of a mesh takes as long.
"""

from tcomp.runtime.estimate.cost import Cost, seconds_by_bound, total
from tcomp.runtime.estimate.program import costs
from tcomp.runtime.estimate.summary import collectives_of, estimate_of, tokens_per_second
from tcomp.runtime.estimate.words import duration, program_in_words, rate_in_words, time_in_words

__all__ = [
    "Cost",
    "collectives_of",
    "costs",
    "duration",
    "estimate_of",
    "program_in_words",
    "rate_in_words",
    "seconds_by_bound",
    "time_in_words",
    "tokens_per_second",
    "total",
]
