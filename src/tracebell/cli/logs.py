"""The server's log, which goes to standard error."""

import logging
import threading

QUIET_SECONDS = 60


class RepeatFilter(logging.Filter):
    """Lets a line through once a minute. In an outage each part of the worker would say the same every second."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._said: set[tuple[str, ...]] = set()
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        line = record.name, str(record.msg), str(record.args), repr(record.exc_info and record.exc_info[1])
        with self._lock:
            if (minute := record.created // QUIET_SECONDS) != self._minute:
                self._minute, self._said = minute, set()
            is_new = line not in self._said
            self._said.add(line)
        return is_new


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RepeatFilter())
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler]
    )
