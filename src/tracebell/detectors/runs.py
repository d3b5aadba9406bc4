"""Finds what happened several times in a row."""

from collections.abc import Iterable, Iterator
from itertools import groupby


def true_runs(flags: Iterable[bool], least: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of at least `least` true flags."""
    stop = 0
    for flag, run in groupby(flags):
        first, stop = stop, stop + len(list(run))
        if flag and stop - first >= least:
            yield first, stop
