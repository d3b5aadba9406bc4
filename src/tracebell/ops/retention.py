"""Retention: removing what is past its time, and the data of deleted projects, one small batch at a time.

Each batch finds its work afresh, so a crash loses nothing and several workers need no lease.
"""

from collections import deque
from collections.abc import Sequence

from sqlalchemy import Connection, select

from tracebell.accounts import projects as project_store
from tracebell.accounts import removal as accounts_removal
from tracebell.alerts import removal as alerts_removal
from tracebell.batching import filling
from tracebell.clock import DAY, HOUR, MINUTE, Clock
from tracebell.db import space
from tracebell.db.batches import Chore
from tracebell.db.database import Database
from tracebell.db.schema import projects
from tracebell.incidents import removal as incidents_removal
from tracebell.ingest import removal as ingest_removal
from tracebell.ops import moved_spans
from tracebell.ops.kept_traces import still_naming_people
from tracebell.proxy import removal as proxy_removal
from tracebell.stores.span_changes import changing_spans
from tracebell.stores.span_store import SpanStore
from tracebell.sweep import closing, ledger, receipts
from tracebell.sweep import removal as sweep_removal

BATCH_TRACES = 1_000
BATCH_SPANS = 5_000
ROUND_EVERY = MINUTE
TIDY_EVERY = HOUR
"""How often a project in which no trace expires has its other records looked at, such as old deliveries."""
STRAYS_EVERY = 10 * MINUTE


class Retention:
    def __init__(self, database: Database, spans: SpanStore, clock: Clock) -> None:
        self._database = database
        self._spans = spans
        self._clock = clock
        self._chores: deque[Chore] = deque()
        self._terms: Sequence[object] = ()
        self._next_round = 0
        self._strays_turn = 0
        self._tidied: dict[int, int] = {}
        self._pruned: dict[int, int] = {}
        self._checked_for_ids: dict[int, int] = {}

    def run_once(self) -> bool:
        """Do one batch. Projects take turns, and one whose batch fails waits for the next round."""
        self._plan()
        if not self._chores:  # packing and removals leave free pages
            self._chores.append(space.give_back(self._database))
        while self._chores:
            chore = self._chores.popleft()
            for _ in chore:
                self._chores.append(chore)
                return True
        return False

    def _plan(self) -> None:
        """Begin a round when it is time, or at once if a project's terms have changed."""
        now = self._clock()
        with self._database.read() as connection:
            terms = connection.execute(select(*projects.c["id", "retention_days", "deleted_at"]).order_by("id")).all()
        if now < self._next_round and terms == self._terms:
            return
        self._terms, self._next_round = terms, now + ROUND_EVERY
        self._chores = deque([self._tidy(now)])
        self._chores += (
            self._expire(project_id, now - days * DAY) if deleted_at is None else self._purge(project_id)
            for project_id, days, deleted_at in terms
        )

    def _tidy(self, now: int) -> Chore:
        yield from accounts_removal.expire(self._database, now)
        yield from moved_spans.remove_copy(self._database, self._spans)
        if self._strays_turn != now // STRAYS_EVERY:
            self._strays_turn = now // STRAYS_EVERY  # first, so that a search that fails is not repeated every round
            self._spans.clear_strays(self._strays_turn, now)

    def _expire(self, project_id: int, before: int) -> Chore:
        with self._database.read() as connection:
            has_expired = bool(self._spans.expired(connection, project_id, before, 1))
        if not has_expired and 0 <= before - self._tidied.get(project_id, 0) < TIDY_EVERY:
            return
        yield from sweep_removal.expire(self._database, project_id, before)  # first, as a receipt holds its trace back
        while has_expired and self._expire_traces(project_id, before):
            yield
        if self._checked_for_ids.get(project_id, 0) <= before - DAY:
            for kept in still_naming_people(self._database, self._spans, project_id, before):
                with changing_spans(self._database, self._spans) as change:
                    self._spans.drop_content(change.connection, project_id, kept)
                yield
            self._checked_for_ids[project_id] = before
        if has_expired or self._pruned.get(project_id, 0) <= before - DAY:  # erasure leaves empty sums too
            with changing_spans(self._database, self._spans) as change:
                self._spans.prune(change.connection, project_id, before)
            self._pruned[project_id] = before
        for removal in (incidents_removal, alerts_removal, ingest_removal, proxy_removal):
            yield from removal.expire(self._database, project_id, before)
        self._tidied[project_id] = before
        if has_expired:
            yield from space.give_back(self._database)

    def _expire_traces(self, project_id: int, before: int) -> bool:
        with changing_spans(self._database, self._spans) as change:
            expired = self._spans.expired(change.connection, project_id, before, BATCH_TRACES)
            with change.read() as connection:
                growing = receipts.of(connection, project_id, expired)  # their latest spans may not show yet
            if not (expired := [trace_id for trace_id in expired if trace_id not in growing]):
                return False
            batch = first_batch(change.connection, self._spans, project_id, expired)
            closing.post_what_is_owed(change, self._spans, project_id, batch)
            with change.write() as connection:
                gone, kept = incidents_removal.let_go(connection, project_id, batch)
                ingest_removal.forget(connection, project_id, gone)
                sweep_removal.let_go(connection, project_id, gone)
                ledger.close(connection, project_id, gone, self._clock())
            self._spans.delete_traces(change.connection, project_id, gone)
            self._spans.drop_content(change.connection, project_id, kept)
        return True

    def _purge(self, project_id: int) -> Chore:
        while self._purge_traces(project_id):
            yield
        for removal in (incidents_removal, alerts_removal, proxy_removal, sweep_removal):
            yield from removal.purge(self._database, project_id)
        yield from moved_spans.remove_copy(self._database, self._spans)
        yield from space.give_back(self._database, spare_share=0)
        space.wipe(self._database)  # while the project's row would bring a retry
        with self._database.read() as connection:
            if alerts_removal.is_closing_pages(connection, project_id):
                return  # its channels go with its row, in a later round
        with changing_spans(self._database, self._spans) as change:
            self._spans.catch_up()
            self._spans.delete_project(change.connection, project_id)  # while the row would bring a retry
            with change.write() as connection:
                project_store.delete(connection, project_id)  # waits for spans that are being stored
            self._spans.delete_project(change.connection, project_id)
        yield

    def _purge_traces(self, project_id: int) -> bool:
        with changing_spans(self._database, self._spans) as (connection, _, _):
            if stored := self._spans.stored_ids(connection, project_id, None, BATCH_TRACES):
                batch = first_batch(connection, self._spans, project_id, stored)
                self._spans.delete_traces(connection, project_id, batch)
        return bool(stored)


def first_batch(connection: Connection, spans: SpanStore, project_id: int, trace_ids: Sequence[str]) -> Sequence[str]:
    """As many of the traces as one short transaction can take, and at least one."""
    trace_ids = trace_ids[:BATCH_TRACES]
    counts = spans.stored_counts(connection, project_id, trace_ids)
    return next(filling(BATCH_SPANS, trace_ids, lambda each: counts.get(each, 0)), [])
