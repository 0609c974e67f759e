"""Making a figure, and sending it to a file, a window or a notebook."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from matplotlib.figure import Figure

from tcomp.core.errors import Location
from tcomp.core.files import PathLike, replacing
from tcomp.tiling.checks import TilingError, as_tiling_error

INK = "#1b1f27"
FORMATS = ("png", "svg", "pdf", "eps", "jpg", "jpeg", "webp", "tif", "tiff")


def blank_figure() -> Figure:
    """A figure that pyplot knows nothing of, so it needs no display and leaves nothing open."""
    return Figure(layout="compressed")


@contextmanager
def picture(file_path: PathLike | None, show: bool) -> Iterator[Figure]:
    """A figure to draw on, which is then saved, shown or both."""
    path = None if file_path is None else Path(file_path)
    if path and not path.suffix:
        path = path.parent / f"{path.name}.png"  # As matplotlib would.
    if path and path.suffix[1:].lower() not in FORMATS:
        raise TilingError(f"a picture is one of {', '.join(FORMATS)}", Location(str(path)))
    with _on_screen() if show else nullcontext(blank_figure()) as figure:
        yield figure
        if path:
            with as_tiling_error(), replacing(path) as file:
                figure.savefig(file, format=path.suffix[1:], bbox_inches="tight")


@contextmanager
def _on_screen() -> Iterator[Figure]:
    from matplotlib import pyplot  # Chooses a backend, which a file does not need.

    figure = pyplot.figure(layout="compressed")
    try:
        yield figure
        pyplot.show()
    finally:
        if not pyplot.isinteractive():  # If it is, the window has only just opened.
            pyplot.close(figure)


def entitle(figure: Figure, title: str) -> None:
    """Set the title as plain text, wrapped to the figure's width."""
    width = int(figure.get_figwidth() * 12)
    lines = (textwrap.fill(line, width) for line in title.splitlines())
    figure.suptitle("\n".join(lines), fontsize=10, parse_math=False)
