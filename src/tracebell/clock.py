"""Time. Every instant and span of time in tracebell is a whole number of nanoseconds."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]
"""Returns the Unix time in nanoseconds, like `time.time_ns`."""

MICROSECOND = 1_000
MILLISECOND = 1_000 * MICROSECOND
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

END_OF_TIME = 7_258_118_400 * SECOND
"""The start of the year 2200: later than any real time, with room to add to it in 64 bits."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def floor(time: int, unit: int) -> int:
    return time - time % unit


def ceil(time: int, unit: int) -> int:
    return time + -time % unit


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // MICROSECOND)


def from_datetime(moment: datetime) -> int:
    """A moment with no zone is taken as UTC."""
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return since_epoch // timedelta(microseconds=1) * MICROSECOND


def to_text(time: int) -> str:
    return to_datetime(time).strftime("%Y-%m-%dT%H:%M:%SZ")
