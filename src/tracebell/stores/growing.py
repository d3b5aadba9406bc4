"""What one sweep of a trace leaves for the next, while the trace is still growing. Losing it only costs time."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")


class Growing(Generic[T]):
    def __init__(self, most_weight: int, weigh: Callable[[T], int] = lambda _: 1) -> None:
        self._room = most_weight
        self._weigh = weigh
        self._kept: OrderedDict[tuple[int, str], T] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, project_id: int, trace_ids: Iterable[str]) -> dict[str, T]:
        """They are gone from here until they are kept again, so a sweep that fails leaves nothing stale."""
        with self._lock:
            return self._take(project_id, trace_ids)

    def keep(self, project_id: int, values: Mapping[str, T]) -> None:
        """Those that were kept longest ago make room."""
        with self._lock:
            self._take(project_id, values)
            for trace_id, value in values.items():
                self._kept[project_id, trace_id] = value
            self._room -= sum(map(self._weigh, values.values()))
            while self._room < 0:
                self._room += self._weigh(self._kept.popitem(last=False)[1])

    def _take(self, project_id: int, trace_ids: Iterable[str]) -> dict[str, T]:
        taken = {each: value for each in trace_ids if (value := self._kept.pop((project_id, each), None)) is not None}
        self._room += sum(map(self._weigh, taken.values()))
        return taken
