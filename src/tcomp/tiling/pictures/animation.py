"""A sequence's patterns in turn, over the grey of those that came before."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.colors import ListedColormap

from tcomp.core.dtypes import ceil_div
from tcomp.core.files import PathLike, replacing
from tcomp.tiling.pictures.figures import blank_figure, entitle
from tcomp.tiling.pictures.panel import panels
from tcomp.tiling.pictures.subject import COUNT, ORDER, Subject

MAX_FRAMES = 64


class Animation(FuncAnimation):
    """matplotlib's animation, which also plays as the value of a notebook's cell."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def animate(subject: Subject, title: str, counts: bool) -> Animation:
    """A blank frame, then one for each pattern, or for each batch of them if they are many."""
    figure, total = blank_figure(), len(subject.accesses)
    shown = panels(figure, [subject.window] * (1 + counts))
    main = shown[0]
    entitle(figure, title)
    subject.outline(main)

    # Each map shrinks to dots at once, so that all the frames of a large tensor fit in memory.
    size = max(1, ceil_div(total, MAX_FRAMES))
    batches = [range(0), *(range(total)[first : first + size] for first in range(0, total, size))]
    steps = (Subject(subject.shape, subject.accesses[b.start : b.stop]) for b in batches)
    frames = np.array([(main.dots(step.order), main.dots(step.count)) for step in steps])
    visited = frames[:, 1] > 0
    earlier = main.paint(visited[0], ListedColormap(["white", "#dfe2e7"]), 0, 1)
    scales = [(ORDER, 0, "Access order"), (COUNT, 1, "Access count")]
    images = []
    for which, panel in enumerate(shown):
        colours, least, caption = scales[which]
        images.append(panel.paint(frames[0, which], colours, least, frames[:, which].max()))
        panel.explain(images[-1], caption)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # Or the panels would shift as the caption changes.

    def show(index: int) -> list[Artist]:
        main.axes.title.set_text(_caption(batches[index]))
        earlier.set_data(visited[:index].any(axis=0))
        for panel, image, dots in zip(shown, images, frames[index], strict=False):
            image.set_data(dots)
            for text in list(panel.axes.texts):
                text.remove()
            if subject.is_small:
                panel.write(np.argwhere(visited[index]), dots[visited[index]], panel.cell)
        return []

    milliseconds = min(500, 8000 // len(frames))
    return Animation(figure, show, len(frames), interval=milliseconds)


def _caption(batch: range) -> str:
    if len(batch) > 1:
        return f"Access order in patterns {batch[0]} to {batch[-1]}"
    return f"Access order in pattern {batch[0]}" if batch else "Access order"


def save_gif(animation: FuncAnimation, path: PathLike) -> None:
    with replacing(path) as file, TemporaryDirectory() as folder:
        draft = Path(folder, "draft.gif")  # matplotlib writes an animation only by name.
        animation.save(draft, writer="pillow")
        file.write(draft.read_bytes())
