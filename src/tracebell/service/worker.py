"""The worker role: the sweep in a thread, and the dispatcher beside it."""

import asyncio
import logging
from contextlib import suppress

from tracebell.alerts.dispatcher import Dispatcher
from tracebell.errors import Unavailable
from tracebell.incidents.sweep import Sweeper
from tracebell.service.installation import Installation

IDLE_SECONDS = 0.1
RECOVERY_SECONDS = 1

log = logging.getLogger(__name__)


async def work(installation: Installation, stop: asyncio.Event) -> None:
    dispatcher = Dispatcher(installation.database, installation.vault, installation.settings, installation.clock)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(dispatcher.run(stop))
        tasks.create_task(_sweep(Sweeper(installation.database, installation.spans, installation.clock), stop))


async def _sweep(sweeper: Sweeper, stop: asyncio.Event) -> None:
    while not stop.is_set():
        try:
            pause = 0 if await asyncio.to_thread(sweeper.run_once) else IDLE_SECONDS
        except Unavailable as error:
            log.warning("the sweep is waiting: %s", error)
            pause = RECOVERY_SECONDS
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), pause)
