"""Gathering a dialect's ops from the names that its package exports."""

from collections.abc import Mapping

from xdsl.ir import Operation


def ops_named(dialect: str, namespace: Mapping[str, object]) -> list[type[Operation]]:
    return [
        value
        for value in namespace.values()
        if isinstance(value, type)
        and issubclass(value, Operation)
        and vars(value).get("name", "").startswith(f"{dialect}.")
    ]
