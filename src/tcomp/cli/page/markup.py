"""The page is built as a tree and not as a string, so a model's names can only ever be text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement


def add(parent: Element, tag: str, text: object = "", **attributes: object) -> Element:
    """`class_` is `class`, and `aria_label` is `aria-label`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    child = SubElement(parent, tag, named)
    child.text = str(text)
    return child


def table(
    parent: Element, heads: Sequence[str], rows: Iterable[Sequence[object]], class_: str = ""
) -> None:
    """A head that starts with `>` is over numbers. If it is too wide, it scrolls by itself."""
    made = add(add(parent, "div", class_="scrolls", tabindex=0), "table", class_=class_)
    aligned = [{"class_": "number"} if head.startswith(">") else {} for head in heads]
    top, body = add(add(made, "thead"), "tr"), add(made, "tbody")
    for head, style in zip(heads, aligned, strict=True):
        add(top, "th", head.removeprefix(">"), scope="col", **style)
    for cells in rows:
        row = add(body, "tr")
        for cell, style in zip(cells, aligned, strict=True):
            add(row, "td", cell, **style)


def percent(part: float, whole: float) -> str:
    """For CSS."""
    return f"{100 * part / (whole or 1):.4g}%"


def shares(parent: Element, parts: Sequence[tuple[str, str, float, str]], whole: float) -> Element:
    """A bar and its legend. Each part is a colour's class, a name, an amount, and that as text."""
    bar = add(parent, "div", class_="shares", aria_hidden="true")
    for colour, _, amount, _ in parts:
        if amount:
            add(bar, "i", class_=colour, style=f"width:{percent(amount, whole)}")
    legend(parent, [(colour, name, text) for colour, name, _, text in parts])
    return bar


def legend(parent: Element, entries: Iterable[tuple[str, str, str]]) -> None:
    """Each entry is a colour's class, a name and a figure."""
    keys = add(parent, "ul", class_="legend")
    for colour, name, figure in entries:
        key = add(keys, "li")
        add(key, "i", class_=colour).tail = f"{name} "
        add(key, "b", figure)
