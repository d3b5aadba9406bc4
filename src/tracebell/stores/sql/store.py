"""Blocks and derived rows in SQL."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from tracebell.db.database import Database, Lane, insert_rows
from tracebell.model.figures import Release
from tracebell.model.history import History
from tracebell.model.span import Span
from tracebell.model.trace import Trace
from tracebell.stores.blocks import PackedBlock, by_trace, unpack_content, unpack_facts, unpack_traces
from tracebell.stores.growing import Growing
from tracebell.stores.rows import Derived
from tracebell.stores.span_store import Remembered
from tracebell.stores.sql import derived, leftovers, packing, removal, vocabulary
from tracebell.stores.sql.history import SqlHistory
from tracebell.stores.sql.schema import SPAN_TABLES, blocks_lookup, releases, span_blocks

MOST_ROWS_REMEMBERED = 40_000  # about 20 MiB

_blocks = span_blocks.c
_AS_THEY_CAME = _blocks.trace_id, _blocks.id
_COUNTS = blocks_lookup(select(_blocks.trace_id, func.sum(_blocks.span_count)).group_by(_blocks.trace_id))
_PRESENT = blocks_lookup(select(_blocks.trace_id).distinct())
_FACTS = blocks_lookup(select(_blocks.trace_id, _blocks.facts, _blocks.id).order_by(*_AS_THEY_CAME))
_CONTENTS = blocks_lookup(select(_blocks.trace_id, _blocks.content).order_by(*_AS_THEY_CAME))
_WHOLE = blocks_lookup(select(*_blocks[PackedBlock._fields]).order_by(*_AS_THEY_CAME))


class SqlSpanStore:
    shares_database = True

    def __init__(self, database: Database) -> None:
        self._database = database
        self._written = Growing[derived.Written](MOST_ROWS_REMEMBERED, lambda each: 1 + len(each.rows.calls))

    def catch_up(self, seconds: float | None = None) -> None:
        """A read sees every earlier commit."""

    def append(self, connection: Connection, blocks: Sequence[PackedBlock]) -> None:
        insert_rows(connection, span_blocks, blocks)

    def stored_counts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, int]:
        return {trace_id.hex(): count for trace_id, count in _COUNTS.rows(connection, project_id, trace_ids)}

    def read_facts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, list[Span]]:
        return unpack_traces(self.read_packed_facts(connection, project_id, trace_ids))

    def read_packed_facts(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        return by_trace(_FACTS.rows(connection, project_id, trace_ids))

    def read_content(self, connection: Connection, project_id: int, trace_id: str, span_id: str) -> bytes | None:
        for _, facts, block_id in _FACTS.rows(connection, project_id, [trace_id]):
            if any(span.span_id == span_id for span in unpack_facts(facts)):
                content = select(span_blocks.c.content).where(span_blocks.c.id == block_id)
                return unpack_content(connection.execute(content).scalar_one()) or None
        return None

    def read_packed_content(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        return by_trace(_CONTENTS.rows(connection, project_id, trace_ids))

    def read_blocks(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> list[PackedBlock]:
        return [PackedBlock(*row) for row in _WHOLE.rows(connection, project_id, trace_ids)]

    def stored_ids(self, connection: Connection, project_id: int, after: str | None, limit: int) -> list[str]:
        ids = span_blocks.c.trace_id
        query = select(ids).where(span_blocks.c.project_id == project_id, ids > bytes.fromhex(after or ""))
        return [trace_id.hex() for trace_id in connection.scalars(query.distinct().order_by(ids).limit(limit))]

    def expired(self, connection: Connection, project_id: int, before: int, limit: int) -> list[str]:
        return removal.expired(connection, project_id, before, limit)

    def replace_derived(self, project_id: int, traces: Sequence[Trace], swept_at: int) -> None:
        trace_ids, rows = [trace.trace_id for trace in traces], [Derived.of(trace) for trace in traces]
        earlier = self._written.take(project_id, trace_ids)
        with self._database.write(Lane.DERIVED_ROWS, project_id) as connection:
            # One that was erased meanwhile gets no rows, which would stay for good if the worker died next.
            present = {row[0].hex() for row in _PRESENT.rows(connection, project_id, trace_ids)}
            living = [each for each in rows if each.trace.trace_id in present]
            derived.replace(connection, project_id, living, swept_at, earlier)
        growing = [own for trace, own in zip(traces, rows, strict=True) if trace.may_grow]
        self._written.keep(project_id, {own.trace.trace_id: derived.Written(own, swept_at) for own in growing})

    def pack(self, project_id: int, trace_ids: Sequence[str]) -> None:
        packing.pack(self._database, project_id, trace_ids)

    def index_words(self, project_id: int, now: int) -> bool:
        return vocabulary.gather(self._database, project_id, now)

    def history(self, connection: Connection | None = None, remembered: Remembered | None = None) -> History:
        return SqlHistory(self._database, connection, remembered)

    def releases(self, project_id: int, since: int, until: int, limit: int) -> list[Release]:
        name, first_seen = releases.c["name", "first_seen"]
        query = select(name, first_seen).filter_by(project_id=project_id).where(first_seen >= since, first_seen < until)
        with self._database.read() as connection:
            return [Release(*row) for row in connection.execute(query.order_by(first_seen.desc()).limit(limit))]

    def delete_traces(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        removal.delete_traces(connection, project_id, trace_ids)

    def clear_erased(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> set[str]:
        if erased := set(trace_ids) - self.stored_counts(connection, project_id, trace_ids).keys():
            self.delete_traces(connection, project_id, list(erased))
        return erased

    def clear_strays(self, turn: int, now: int) -> None:
        """There are none, as `replace_derived` passes over a deleted trace."""

    def drop_content(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        removal.drop_content(connection, project_id, trace_ids)

    def forget_unused_names(self, project_id: int) -> None:
        leftovers.forget_unused_names(self._database, project_id)

    def prune(self, connection: Connection, project_id: int, before: int) -> None:
        removal.prune(connection, project_id, before)

    def delete_project(self, connection: Connection, project_id: int) -> None:
        for table in SPAN_TABLES:
            connection.execute(table.delete().where(table.c.project_id == project_id))
