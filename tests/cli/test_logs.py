import logging

from tracebell.cli.logs import RepeatFilter
from tracebell.errors import Unavailable


def record(second, part="sweep", reason="the disk is full", raised=None):
    fields = {"msg": "%s is waiting: %s", "args": (part, Unavailable(reason)), "created": second}
    return logging.makeLogRecord(fields | {"exc_info": raised and (type(raised), raised, None)})


def test_a_line_that_repeats_every_second_is_logged_once_a_minute():
    repeats = RepeatFilter()
    assert [second for second in range(600, 750) if repeats.filter(record(second))] == [600, 660, 720]


def test_another_part_reason_or_exception_is_no_repeat():
    repeats = RepeatFilter()
    changes = [{}, {"part": "retention"}, {"reason": "refused"}, {"raised": KeyError("a")}, {"raised": KeyError("b")}]
    assert [repeats.filter(record(600, **change)) for change in changes * 2] == [True] * 5 + [False] * 5
