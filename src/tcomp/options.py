"""The compile options, shared by the command line and the Python functions."""

from dataclasses import dataclass, fields
from typing import Any

from tcomp.errors import Error
from tcomp.targets import family_of


@dataclass(frozen=True)
class Options:
    target: str | None = None
    """None is wormhole, unless the source is already written for another target."""
    optimize: bool = True
    """False lowers op by op, with default layouts."""
    narrow: bool = False
    """Allow the lossy type changes that put more ops on the device."""
    fallback: bool = True
    """False refuses to place any op on the host."""

    def __post_init__(self) -> None:
        if self.target is not None:
            family_of(self.target)

    @staticmethod
    def of(keywords: dict[str, Any]) -> "Options":
        names = [field.name for field in fields(Options)]
        for name in keywords.keys() - names:
            raise Error(f"unknown option {name!r}; the options are {', '.join(names)}")
        return Options(**keywords)
