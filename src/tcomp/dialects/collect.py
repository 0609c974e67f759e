"""Gathering a dialect's ops and attributes from the names that its package exports."""

from collections.abc import Mapping
from typing import TypeVar

from xdsl.ir import Attribute, Dialect, Operation

PartT = TypeVar("PartT", bound=Operation | Attribute)


def parts(dialect: str, kind: type[PartT], *namespaces: Mapping[str, object]) -> list[type[PartT]]:
    found = (
        value
        for namespace in namespaces
        for value in namespace.values()
        if isinstance(value, type)
        and kind in value.__mro__  # To say no, an ABC's `issubclass` asks every subclass.
        and getattr(value, "name", "").startswith(f"{dialect}.")
    )
    return list(dict.fromkeys(found))  # Several modules may import the same one.


def gather(name: str, *namespaces: Mapping[str, object]) -> Dialect:
    return Dialect(name, parts(name, Operation, *namespaces), parts(name, Attribute, *namespaces))
