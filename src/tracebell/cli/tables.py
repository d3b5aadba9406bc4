"""Tables for people. Every cell is plain text, so nothing from a span is read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tracebell.cli.text import printable
from tracebell.model.firing import Severity

_PIPED_WIDTH = 240  # so that a log keeps each row on one line
_COPIED = {"Id", "Trace"}  # people paste these into the next command, so they stay whole
_SEVERITY_STYLES = {Severity.SOFT: "yellow", Severity.HARD: "red", Severity.CRITICAL: "bold white on red"}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(heading, overflow="fold", no_wrap=heading in _COPIED) for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console()
    (console if console.is_terminal else Console(width=_PIPED_WIDTH)).print(table)


def _cell(value: object) -> Text:
    if isinstance(value, Severity):
        return Text(value, _SEVERITY_STYLES[value])
    return Text("" if value is None else printable(str(value)))
