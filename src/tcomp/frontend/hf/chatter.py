"""Keeping transformers' logs from the user, and its progress bars in our one line."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any

import transformers
from huggingface_hub.utils import disable_progress_bars
from tqdm import tqdm

from tcomp.core import progress


@contextmanager
def quietly() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for logger in map(logging.getLogger, ("transformers", "huggingface_hub")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        stack.enter_context(disable_progress_bars())
        bar, set_hook = progress_bar(), transformers.logging.set_tqdm_hook
        stack.callback(set_hook, set_hook(lambda _, args, settings: bar(*args, **settings)))
        yield


def progress_bar() -> type:
    """A kind of tqdm that draws with `progress.show`, from whichever thread is downloading."""
    context = copy_context()

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **settings: Any) -> None:
            super().__init__(*args, **settings | {"file": io.StringIO(), "disable": False})

        def display(self, *args: Any, **settings: Any) -> None:
            if self.total:
                what = self.desc.rpartition("/")[2]
                context.copy().run(progress.show, f"{self.n / self.total:.0%}, {what}")

    return Bar
