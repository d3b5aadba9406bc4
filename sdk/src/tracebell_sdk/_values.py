"""Arguments and results as text, at a bounded cost, with no `__repr__`, property or iterator of theirs being run."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import count, islice
from pathlib import PosixPath, WindowsPath
from typing import Any
from uuid import UUID

_MOST_CHARACTERS = 32_000
_COST_OF_A_VALUE = 16
_DEEPEST = 12
_LONGEST_INTEGER_BITS = 1_024
_PRINTABLE = (date, datetime, time, timedelta, Decimal, UUID, PosixPath, WindowsPath)

_serial = count(1)


def as_text(value: object) -> str:
    plain = _Copier().copy(value, _DEEPEST)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _left_out(what: str) -> str:
    """Numbered, since calls that differ only in what is left out must not look like a loop."""
    return f"<{what} #{next(_serial)}>"


class _Copier:
    def __init__(self) -> None:
        self._room = _MOST_CHARACTERS

    def copy(self, value: Any, depth: int) -> object:
        kind = type(value)  # isinstance would ask a lazy proxy for its class, and so wake it
        self._room -= _COST_OF_A_VALUE
        if value is None or kind is bool or issubclass(kind, float):
            return value
        if issubclass(kind, int) and int.bit_length(value) <= _LONGEST_INTEGER_BITS:
            return value
        if issubclass(kind, str):
            return self._text(value)
        if any(kind is printable for printable in _PRINTABLE):
            return self._text(str(value))
        if depth:
            if issubclass(kind, Enum):
                return self.copy(value._value_, depth - 1)
            if issubclass(kind, dict):
                return self._mapping(value, depth - 1)
            for collection in (list, tuple, set, frozenset):
                if issubclass(kind, collection):
                    return self._sequence(collection, value, depth - 1)
            if (fields := _public_fields(value)) is not None:
                return self._mapping(fields, depth - 1)
        return _left_out(kind.__name__)

    def _text(self, value: str) -> str:
        kept = str.__getitem__(value, slice(max(self._room, 0)))
        self._room -= len(kept)
        return kept if len(kept) == str.__len__(value) else kept + _left_out("more")

    def _most_members(self) -> int:
        return max(self._room, 0) // _COST_OF_A_VALUE + 1

    def _mapping(self, value: dict[Any, Any], depth: int) -> dict[str, object]:
        copied: dict[str, object] = {}
        for key, member in list(islice(dict.items(value), self._most_members())):
            if self._room <= 0:
                return copied | {_left_out("more"): None}
            name = self.copy(key, depth)
            copied[name if isinstance(name, str) else json.dumps(name)] = self.copy(member, depth)
        return copied

    def _sequence(self, collection: Any, value: object, depth: int) -> list[object]:
        copied: list[object] = []
        for member in list(islice(collection.__iter__(value), self._most_members())):
            if self._room <= 0:
                return [*copied, _left_out("more")]
            copied.append(self.copy(member, depth))
        return copied


def _public_fields(value: object) -> dict[str, object] | None:
    """Of a dataclass or a Pydantic model. A field kept out of its repr may be a secret."""
    for owner in type(value).__mro__:
        if declared := vars(owner).get("__dataclass_fields__") or vars(owner).get("__pydantic_fields__"):
            try:
                return {
                    name: object.__getattribute__(value, name) if field.repr else _left_out("hidden")
                    for name, field in declared.items()
                }
            except AttributeError:  # a field that is not set yet
                return None
    return None
