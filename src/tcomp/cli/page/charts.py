"""Memory and error as a run goes on, one above the other, on one axis of ops.

Shapes are SVG that stretches, and labels are HTML that does not, so they can be read at any width.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element

from tcomp.cli.page.markup import add, legend, percent
from tcomp.cli.page.rows import Timeline
from tcomp.core.errors import byte_size

_COLUMNS, _HEIGHT = 1200, 1000
"""In SVG's units. With more ops than columns, each column shows the greatest of its ops."""
_LAYER = re.compile(r"(.*?)([^.]+[._])(\d+)(?=\.|$)")
Ticks = Sequence[tuple[float, str]]


def charts(parent: Element, timeline: Timeline, state: str) -> None:
    """`state` is what to call that."""
    weights, held = timeline.weights, timeline.weights + timeline.state
    most = max(timeline.activations)
    parts = [("weights", "weights", weights), ("state", state, timeline.state)]
    parts.append(("activations", "activations, at most", most))
    legend(parent, [(colour, name, byte_size(size)) for colour, name, size in parts if size])
    figure = add(parent, "div", class_="charts", tabindex=0, role="group")
    figure.set("aria-label", "Charts over the ops. Arrow keys move, and Enter shows the op.")

    plot, top = _memory(figure, "DRAM", held + most, timeline.capacity["dram"])
    _area(plot, [held + size for size in timeline.activations], top, "activations", held)
    for (colour, name, size), base in zip(parts[:2], (0, weights), strict=True):
        if size:
            _area(plot, [base + size], top, colour, base)
        if size > top / 6:
            middle = f"bottom:{percent(base + size / 2, top)}"
            add(plot, "span", f"{name} {byte_size(size)}", class_="band", style=middle)
    if 0 < most < top / 5:
        plot, top = _memory(figure, "Activations alone, magnified", most)
        _area(plot, timeline.activations, top, "activations")
    if any(timeline.l1):
        title = "L1 tensors"
        plot, top = _memory(figure, title, max(timeline.l1), timeline.capacity["l1"])
        _area(plot, timeline.l1, top, "activations")
    if any(timeline.errors):
        _errors(figure, timeline.errors)
    axis = add(figure, "div", class_="axis")
    for position, label in _across(timeline.modules):
        add(axis, "span", label, style=f"left:{percent(position, len(timeline.modules))}")
    add(parent, "p", "Ops, in the order in which they run", class_="aside centred")


def _plot(figure: Element, title: str, ticks: Ticks, top: float) -> Element:
    add(figure, "h4", title)
    plot = add(figure, "div", class_="plot")
    for value, label in ticks:
        add(add(plot, "div", class_="tick", style=f"bottom:{percent(value, top)}"), "span", label)
    box = f"0 0 {_COLUMNS} {_HEIGHT}"
    add(plot, "svg", viewBox=box, preserveAspectRatio="none", role="img", aria_label=title)
    return plot


def _memory(figure: Element, title: str, peak: int, capacity: int = 0) -> tuple[Element, float]:
    """The axis reaches the capacity, unless the peak would then be too low to see."""
    is_in_reach = 0 < capacity <= 5 * peak
    top = 1.12 * max(peak, capacity * is_in_reach, 1)
    plot = _plot(figure, title, byte_ticks(top), top)
    if capacity:
        label = f"capacity {byte_size(capacity)}"
        if is_in_reach:
            line = add(plot, "div", class_="capacity", style=f"bottom:{percent(capacity, top)}")
            add(line, "span", label)
        else:
            add(plot, "span", f"{label}, far above \N{UPWARDS ARROW}", class_="beyond")
    return plot, top


def byte_ticks(top: float) -> Ticks:
    """
    >>> [label for _, label in byte_ticks(13.4 * 2**30)]
    ['0', '4 GiB', '8 GiB', '12 GiB']
    """
    step = 2 ** max(math.ceil(math.log2(top / 4.5)), 0)
    sizes = range(step, int(top) + 1, step)
    return [(0, "0"), *((size, byte_size(size).replace(".0 ", " ")) for size in sizes)]


def _columns(values: Sequence[float]) -> list[float]:
    count = min(len(values), _COLUMNS)
    edges = [len(values) * i // count for i in range(count + 1)]
    return [max(values[edges[i] : edges[i + 1]]) for i in range(count)]


def _area(plot: Element, values: Sequence[float], top: float, colour: str, base: float = 0) -> None:
    """A tint from `base` up, under a line, which shows however thin the tint is."""
    floor, *heights = (round(_HEIGHT * (1 - value / top)) for value in (base, *_columns(values)))
    steps = (
        f"H{_COLUMNS * i / len(heights):.5g}V{y}"
        for i, y in enumerate(heights)
        if i and y != heights[i - 1]
    )
    line, (shapes,) = f"M0 {heights[0]}{''.join(steps)}H{_COLUMNS}", plot.iter("svg")
    add(shapes, "path", d=f"{line}V{floor}H0Z", class_=f"tint {colour}")
    add(shapes, "path", d=line, class_=f"edge {colour}")


def _errors(figure: Element, errors: Sequence[float]) -> None:
    """On a logarithmic axis, at whose top is any that is not finite."""
    finite = [math.log10(error) for error in errors if 0 < error < math.inf] or [0]
    high = min(math.floor(max(finite)) + 1, 3)
    low = min(max(math.ceil(min(finite)) - 1, high - 9), high - 2)
    powers = range(high, low - 1, -math.ceil((high - low) / 4))
    ticks = [(power - low, f"1e{power}" if power else "1") for power in powers]
    plot = _plot(figure, "Error, as a share of each op's values", ticks, high - low)
    heights = [min(max(math.log10(error), low), high) - low if error else 0 for error in errors]
    _area(plot, heights, high - low, "error")


def _across(modules: Sequence[str]) -> Ticks:
    """Where some of the layers start, or for want of layers, round numbers of ops.

    >>> _across(["embed", *(f"net.layers.{i // 2}.fc" for i in range(6))])
    [(1, 'layers.0'), (3, 'layers.1'), (5, 'layers.2')]
    """
    found = list(map(_LAYER.match, modules))
    stacks = Counter(match.group(1, 2) for match in found if match)
    starts: dict[str, int] = {}
    for stack, count in stacks.most_common(1):
        for position, match in enumerate(found if 2 * count > len(modules) else ()):
            if match and match.group(1, 2) == stack:
                starts.setdefault(match[2] + match[3], position)
    ticks = [(position, name) for name, position in starts.items()]
    ticks = ticks[:: math.ceil(len(ticks) / 8) or 1]
    if len(ticks) > 1 and all(b - a >= len(modules) / 16 for (a, _), (b, _) in pairwise(ticks)):
        return ticks
    steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    step = next(step for step in steps if 8 * step >= len(modules))
    return [(position, f"{position:,}") for position in range(0, len(modules), step)]
