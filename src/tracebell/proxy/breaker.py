"""The circuit breaker: decides whether a call may go to its provider. When in doubt, it may."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy import Connection, select

from tracebell.clock import SECOND, Clock
from tracebell.errors import Unavailable
from tracebell.model.project import Project
from tracebell.proxy import links, stop_rules, stops
from tracebell.proxy.calls import read_ask
from tracebell.proxy.exchange import Refusal, Sent
from tracebell.proxy.recorder import Recorder
from tracebell.proxy.stops import STOP_LASTS, Spent, Stop
from tracebell.secrets import Vault
from tracebell.storage.database import Database, Lane
from tracebell.storage.proxy_schema import proxy_traces
from tracebell.storage.span_store import SpanStore

DEADLINE_SECONDS = 0.5
SECOND_LOOK_SECONDS = 0.1
PAUSE = 5 * SECOND
MOST_TRACES_COUNTED = 20_000

T = TypeVar("T")

log = logging.getLogger(__name__)


class Breaker:
    def __init__(self, database: Database, spans: SpanStore, recorder: Recorder, vault: Vault, clock: Clock) -> None:
        self._database = database
        self._spans = spans
        self._recorder = recorder
        self._vault = vault
        self._clock = clock
        self._paused_until = 0
        # One thread, so that two calls cannot both take a trace's last place.
        self._thread = ThreadPoolExecutor(1, "breaker")
        # A call is recorded only when it ends. These counts, by project and trace, also hold the calls in flight.
        self._admitted: OrderedDict[tuple[int, str], int] = OrderedDict()

    async def check(self, sent: Sent) -> Refusal | None:
        """Never raises. A refusal is also put on its trace."""
        if self._clock() < self._paused_until:
            return None
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                if sent.project.guards_traces:
                    await self._recorder.settled(sent.project.id)
                trace_id, refusal = await self._off_loop(self._decide, sent)
                if not (trace_id or refusal) and await self._may_follow_another_process(sent):
                    await asyncio.sleep(SECOND_LOOK_SECONDS)
                    trace_id, refusal = await self._off_loop(self._decide, sent)
            if refusal:
                self._recorder.refuse(sent, trace_id, refusal)
        except (TimeoutError, Unavailable) as error:
            self._pause(str(error) or f"it took over {DEADLINE_SECONDS} s")
            return None
        except Exception as error:
            # No pause, or one odd request would open it for every project. The error's message could quote a prompt.
            log.error("the circuit breaker failed, and let a call through: %s", type(error).__name__)
            return None
        return refusal

    async def _may_follow_another_process(self, sent: Sent) -> bool:
        """Whether the reply that it continues may have been relayed by another web process, and not yet be linked."""
        if self._database.is_sqlite or not sent.project.guards_traces:
            return False
        return await self._off_loop(self._continues, sent)

    def _continues(self, sent: Sent) -> bool:
        return links.continues(self._vault.digest_key(sent.project.id), sent, read_ask(sent))

    async def _off_loop(self, work: Callable[[Sent], T], sent: Sent) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, sent))

    def _pause(self, cause: str) -> None:
        if (now := self._clock()) >= self._paused_until:
            log.warning("the circuit breaker lets every call through for %d s: %s", PAUSE // SECOND, cause)
            self._paused_until = now + PAUSE

    def _decide(self, sent: Sent) -> tuple[str | None, Refusal | None]:
        project, now = sent.project, self._clock()
        with self._database.read() as connection:
            refusal = stop_rules.over_budget(connection, self._spans, project, now)
            if refusal or not project.guards_traces:
                return None, refusal  # the recorder finds its trace
            trace_id = links.trace_of(connection, self._vault.digest_key(project.id), sent, read_ask(sent), now)
        return trace_id, self._judge(project, trace_id, now) if trace_id else None

    def _judge(self, project: Project, trace_id: str, now: int) -> Refusal | None:
        with self._database.read() as connection:
            stop = stops.find(connection, project.id, trace_id)
            if stop and stop.holds(project, now):
                return stop_rules.refusal_of(trace_id, stop.rule, stop.reason, stop.ends_at)
            spent = self._spent(connection, project.id, trace_id)
            is_resuming = stop is not None and not stop.has_resumed
            forgiven = _forgiven(stop, spent, now)
            offence = stop_rules.over_cap(project, Spent(spent.calls - forgiven.calls, spent.cost - forgiven.cost))
            if not offence and not is_resuming:
                offence = stop_rules.looping(connection, project, trace_id, stop.resumed_at if stop else 0, now)
        if offence:
            with self._database.write(Lane.PROXY, project.id) as connection:
                stops.begin(connection, project, trace_id, offence, now)
            return stop_rules.refusal_of(trace_id, offence.rule, offence.reason, now + STOP_LASTS)
        if is_resuming:
            with self._database.write(Lane.PROXY, project.id) as connection:
                stops.resume(connection, project.id, trace_id, forgiven, now)
        self._admit(project.id, trace_id, spent.calls + 1)
        return None

    def _spent(self, connection: Connection, project_id: int, trace_id: str) -> Spent:
        query = select(proxy_traces.c.calls, proxy_traces.c.cost).filter_by(project_id=project_id, trace_id=trace_id)
        calls, cost = connection.execute(query).first() or Spent()
        return Spent(max(calls, self._admitted.get((project_id, trace_id), 0)), cost)

    def _admit(self, project_id: int, trace_id: str, calls: int) -> None:
        self._admitted[project_id, trace_id] = calls
        self._admitted.move_to_end((project_id, trace_id))
        if len(self._admitted) > MOST_TRACES_COUNTED:
            self._admitted.popitem(last=False)


def _forgiven(stop: Stop | None, spent: Spent, now: int) -> Spent:
    """What the caps leave out. A trace that is let go starts afresh; one whose cap was raised counts on."""
    if stop is None:
        return Spent()
    if not stop.has_resumed and stop.is_let_go(now):
        return spent
    return Spent(stop.calls_forgiven, stop.cost_forgiven)
