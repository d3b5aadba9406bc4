"""The thread that turns what the relay saw into stored spans, away from the caller's request."""

import asyncio
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import exc

from tracebell import metrics
from tracebell.clock import MINUTE, Clock
from tracebell.errors import NotFound, Unavailable
from tracebell.ingest.draining import Draining
from tracebell.ingest.writer import Writer
from tracebell.model.project import Project
from tracebell.proxy import links, memory, spans
from tracebell.proxy.calls import Refused, read_call
from tracebell.proxy.exchange import Exchange, Refusal, Sent
from tracebell.secrets import Vault
from tracebell.storage import losses
from tracebell.storage.database import Database, Lane

MAX_QUEUED_BYTES = 256 * 2**20
MAX_QUEUED_BYTES_PER_PROJECT = 128 * 2**20
LEAST_CALL_BYTES = 2 * 2**10  # what a waiting call costs, however small its bodies
BATCH_BYTES = 4 * 2**20
GATHER_SECONDS = 0.1
SETTLE_SECONDS = 1.0
RETRY_SECONDS = 0.25
PATIENCE_SECONDS = 5.0

T = TypeVar("T")

log = logging.getLogger(__name__)


class Recorder(Draining):
    """The writer must outlast it."""

    def __init__(self, database: Database, writer: Writer, vault: Vault, clock: Clock) -> None:
        super().__init__("proxy recorder")
        self._database = database
        self._writer = writer
        self._vault = vault
        self._clock = clock
        self._queue: deque[Exchange | Refused] = deque()
        self._queued_bytes: Counter[int] = Counter()
        self._taken: Counter[int] = Counter()  # calls by project, like `_linked`
        self._linked: Counter[int] = Counter()
        self._waiters: list[tuple[int, int, Future[None]]] = []  # a project, and how many of its calls it awaits
        self._lost: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._away_since: float | None = None
        self._expired_at = 0

    def record(self, exchange: Exchange) -> None:
        """Never blocks or raises. An archived project's calls are left out."""
        if not exchange.sent.project.archived_at:
            self._enqueue(exchange)

    def refuse(self, sent: Sent, trace_id: str | None, refusal: Refusal) -> None:
        """Like `record`, for a request that the breaker answered."""
        self._enqueue(Refused(sent, trace_id, refusal, self._clock()))

    async def settled(self, project_id: int) -> None:
        """Returns once the project's calls so far are linked and counted, or when storage proves slow or away."""
        done: Future[None] = Future()
        with self._changed:
            if self._linked[project_id] == self._taken[project_id] or self._away_since is not None:
                return
            self._waiters.append((project_id, self._taken[project_id], done))
            self._changed.notify()
        await asyncio.wait([asyncio.wrap_future(done)], timeout=SETTLE_SECONDS)

    def _enqueue(self, seen: Exchange | Refused) -> None:
        project_id, size = seen.sent.project.id, _size(seen)
        with self._changed:
            own, everyone = self._queued_bytes[project_id] + size, self._queued_bytes.total() + size
            if self._closing or own > MAX_QUEUED_BYTES_PER_PROJECT or everyone > MAX_QUEUED_BYTES:
                self._lose(project_id, losses.PROXY_QUEUE_FULL, 1)
                return
            self._queue.append(seen)
            self._taken[project_id] += 1
            self._count(seen, +1)
            if len(self._queue) == 1:
                self._changed.notify()

    def _count(self, seen: Exchange | Refused, sign: int) -> None:
        self._queued_bytes[seen.sent.project.id] += sign * _size(seen)
        metrics.proxy_queue_bytes.inc(sign * _size(seen))

    def _lose(self, project_id: int, reason: str, count: int) -> None:
        metrics.proxy_spans_dropped.labels(reason).inc(count)
        with self._changed:
            self._lost[project_id][reason] += count
            self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._lost or self._closing)
                self._changed.wait_for(self._is_urgent, GATHER_SECONDS)
                last = self._closing and not self._queue
            self._record_batch()
            self._note_losses()
            if last:
                return

    def _is_urgent(self) -> bool:
        is_awaited = bool(self._waiters or (self._queue and not self._database.is_sqlite))  # perhaps by another process
        return is_awaited or self._closing or self._queued_bytes.total() >= BATCH_BYTES

    def _record_batch(self) -> None:
        """Links every project's calls before it stores any, since the breaker may be waiting for the links."""
        prepared, taken = self._read_waiting()
        placed = {project_id: self._link(project_id, calls) for project_id, calls in prepared.items()}
        with self._changed:
            self._linked += taken
            for project_id, awaited, done in self._waiters:
                if self._linked[project_id] >= awaited:
                    done.set_result(None)
            self._waiters = [waiter for waiter in self._waiters if not waiter[2].done()]
        for calls in filter(None, placed.values()):
            # Each call is kept under the content policy of its own time.
            by_settings: defaultdict[Project, list[links.Placed]] = defaultdict(list)
            for each in calls:
                by_settings[each.call.sent.project].append(each)
            for project, alike in by_settings.items():
                self._store(project, alike)

    def _read_waiting(self) -> tuple[dict[int, list[links.Prepared]], Counter[int]]:
        prepared: defaultdict[int, list[links.Prepared]] = defaultdict(list)
        taken: Counter[int] = Counter()
        digest_keys: dict[int, bytes] = {}
        size = 0
        while self._queue and size < BATCH_BYTES:
            with self._changed:
                seen = self._queue.popleft()
                self._count(seen, -1)
            project_id = seen.sent.project.id
            taken[project_id] += 1
            if project_id not in digest_keys:
                digest_keys[project_id] = self._vault.digest_key(project_id)
            try:
                call = read_call(seen)
                prepared[project_id].append(links.Prepared(digest_keys[project_id], call))
                size += max(call.size, LEAST_CALL_BYTES)
            except Exception as error:
                self._fault(project_id, 1, error)
        return prepared, taken

    def _link(self, project_id: int, calls: list[links.Prepared]) -> list[links.Placed] | None:
        def link() -> list[links.Placed]:
            with self._database.write(Lane.PROXY, project_id) as connection:
                placed = links.place(connection, project_id, calls, now := self._clock())
                if now - self._expired_at >= MINUTE:  # last, since it locks rows of other projects
                    memory.expire(connection, now)
                    self._expired_at = now
                return placed

        return self._persist(link, project_id, len(calls))

    def _store(self, project: Project, calls: list[links.Placed]) -> None:
        def store() -> None:
            size = sum(each.call.size for each in calls)
            self._writer.submit(project, lambda: spans.to_request(calls), min(size, BATCH_BYTES)).result()

        self._persist(store, project.id, sum(1 + len(each.tools) for each in calls))

    def _persist(self, work: Callable[[], T], project_id: int, span_count: int) -> T | None:
        """Tries again while an outage is young. If the work is given up, its spans are counted as lost."""
        while True:
            began = time.monotonic()
            try:
                result = work()
            except Unavailable:
                self._away_since = self._away_since or began
                if time.monotonic() - self._away_since >= PATIENCE_SECONDS:
                    self._lose(project_id, losses.PROXY_STORAGE_AWAY, span_count)
                    return None
                time.sleep(RETRY_SECONDS)
            except (NotFound, exc.IntegrityError):
                return None  # the project has been deleted
            except Exception as error:
                self._fault(project_id, span_count, error)
                return None
            else:
                self._away_since = None
                return result

    def _fault(self, project_id: int, span_count: int, error: Exception) -> None:
        # The error's message could quote a prompt.
        log.error("a proxied call of project %d was not recorded: %s", project_id, type(error).__name__)
        self._lose(project_id, losses.PROXY_FAULT, span_count)

    def _note_losses(self) -> None:
        with self._changed:
            lost = {project_id: counts.copy() for project_id, counts in self._lost.items()}
        for project_id, counts in lost.items():
            try:
                with suppress(exc.IntegrityError), self._database.write(Lane.FREE) as connection:
                    losses.note(connection, project_id, counts, self._clock())
            except Unavailable:
                return
            self._away_since = None
            with self._changed:
                self._lost[project_id] -= counts
                if not self._lost[project_id]:
                    del self._lost[project_id]


def _size(seen: Exchange | Refused) -> int:
    return max(len(seen.sent.body) + (len(seen.body) if isinstance(seen, Exchange) else 0), LEAST_CALL_BYTES)
