"""A thread that works off a queue."""

import threading
from abc import ABC, abstractmethod
from typing import Self


class Draining(ABC):
    """Runs inside a `with` block, and on leaving it finishes all that it has taken."""

    def __init__(self, name: str) -> None:
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name=name)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    @abstractmethod
    def _run(self) -> None:
        """Waits on `_changed` for work, and returns once `_closing` is set and none is left."""
