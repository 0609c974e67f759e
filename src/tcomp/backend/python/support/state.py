"""What a script's programs keep from one call to the next."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tcomp.backend.python.support.tensors import Array, download

if TYPE_CHECKING:
    STATE: "dict[str, State]" = {}


class State(NamedTuple):
    initial: Callable[[], Array]
    store: Callable[[Array, Any], Any] = lambda array, device: np.array(array)
    """From values and the device, to what the programs update in place."""
    read: Callable[[Any], Array] = lambda x: x if isinstance(x, np.ndarray) else download(x)
    """And back to values."""


class Session(dict[str, Any]):
    """The state of one device, by name. Each piece is created when a program first needs it."""

    def __init__(self, device: Any) -> None:
        self.device, self.is_lost = device, False

    def __missing__(self, name: str) -> Any:
        self[name] = STATE[name].store(STATE[name].initial(), self.device)
        return self[name]

    @contextmanager
    def changing(self, given: Mapping[str, Array]) -> Iterator["Session"]:
        if self.is_lost:
            raise ValueError("the state is lost, since a call failed; call reset(device)")
        self.is_lost = True
        self.update({name: STATE[name].store(array, self.device) for name, array in given.items()})
        yield self
        self.is_lost = False


SESSIONS = dict[Any, Session]()


def session_on(device: Any) -> Session:
    return SESSIONS.setdefault(device, Session(device))


def reset(device: Any) -> None:
    """Back to the initial state, also after a call has failed. The weights stay."""
    SESSIONS.pop(device, None)
