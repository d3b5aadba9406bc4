"""What the rest of tracebell asks of the place where spans live.

A method that takes a `connection` joins the caller's transaction, if the store shares that database. A store that
does not is never called inside `Database.write`: see `changing_spans`.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from sqlalchemy import Connection

from tracebell.model.figures import Release
from tracebell.model.history import History
from tracebell.model.span import Span
from tracebell.model.trace import Trace
from tracebell.stores.blocks import PackedBlock

Remembered = dict[Hashable, dict[int, tuple[int, Any]]]
"""The value counts of hours that were read. Without it, a backfill in no order would recount a week for each batch."""


class SpanStore(Protocol):
    shares_database: bool
    """If not, a read may also miss a recent write."""

    def catch_up(self, seconds: float | None = None) -> None:
        """Return once reads show all that was written so far. Raises `Unavailable` if that takes too long."""

    def append(self, connection: Connection, blocks: Sequence[PackedBlock]) -> None: ...

    def stored_counts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, int]:
        """How many spans each trace has, repeats included. Traces with none are left out."""

    def read_facts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, list[Span]]:
        """Each trace's spans as they came, repeats included. Traces with none are left out."""

    def read_packed_facts(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        """The `facts` of each trace's blocks, as they came."""

    def read_content(self, connection: Connection, project_id: int, trace_id: str, span_id: str) -> bytes | None:
        """The content of the first block that holds the span, unless it was dropped."""

    def read_packed_content(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        """The `content` of each trace's blocks, as they came."""

    def read_blocks(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> list[PackedBlock]:
        """Each trace's blocks as they came."""

    def stored_ids(self, connection: Connection, project_id: int, after: str | None, limit: int) -> list[str]:
        """The traces that have a block, swept or not, in the order of their ids."""

    def expired(self, connection: Connection, project_id: int, before: int, limit: int) -> list[str]:
        """Some of the traces that still have content, and whose every block is `dated` before that time."""

    def replace_derived(self, project_id: int, traces: Sequence[Trace], swept_at: int) -> None:
        """Replace each trace's row and those of its calls, unless a later sweep has already done so.

        A store that shares the database passes over a trace that has no blocks.
        """

    def pack(self, project_id: int, trace_ids: Sequence[str]) -> None:
        """Store in less room the traces that came in pieces. Their spans read as before."""

    def index_words(self, project_id: int, now: int) -> bool:
        """Do a little to keep a search of previews fast. Returns whether more is left."""

    def history(self, connection: Connection | None = None, remembered: Remembered | None = None) -> History:
        """While the caller keeps passing one `remembered`, the distributions of busy hours may lag by as long."""

    def releases(self, project_id: int, since: int, until: int, limit: int) -> list[Release]:
        """Those whose first trace started in the range, the latest first."""

    def delete_traces(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        """Their blocks and derived rows. Totals and history then leave them out."""

    def clear_erased(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> set[str]:
        """Those of the traces that have been deleted. Any rows derived from them meanwhile go too."""

    def clear_strays(self, turn: int, now: int) -> None:
        """Remove rows that outlived their trace, in any project. It may take several successive turns to find all."""

    def drop_content(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        """Their content goes, and their user and session ids. Their other facts and derived rows stay."""

    def forget_unused_names(self, project_id: int) -> None:
        """Remove the names that no trace has from tags and releases. It reads the row of every trace."""

    def prune(self, connection: Connection, project_id: int, before: int) -> None:
        """Delete what deleted traces left from before that time: its tags, and releases not seen since."""

    def delete_project(self, connection: Connection, project_id: int) -> None: ...
