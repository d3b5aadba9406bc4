"""From rows to records."""

from typing import Any, TypeVar

import msgspec
from sqlalchemy import Result

Record = TypeVar("Record")


def every(result: Result[Any], kind: type[Record]) -> list[Record]:
    return [msgspec.convert(row, kind, from_attributes=True) for row in result]


def one(result: Result[Any], kind: type[Record], otherwise: Exception | None = None) -> Record:
    found = every(result, kind)
    if otherwise and not found:
        raise otherwise
    return found[0]
