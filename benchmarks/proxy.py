"""The time that the proxy adds to a call, against the same call made straight to a stand-in on loopback.

The real server, the stand-in and this client are three processes. Direct and relayed calls take turns, each is a new
conversation, and recording is on.
"""

import asyncio
import itertools
import json
import multiprocessing
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from statistics import median

import aiohttp
import report
import rig
from aiohttp import web

MAX_ADDED_MS, MAX_ADDED_TIMES = 2, 5
PATH = "/v1/chat/completions"
CALLS, WARM_UP_CALLS, STREAMS = 2_000, 20, 500
STREAM_EVENTS, EVENT_GAP_SECONDS = 20, 0.05
USAGE = {"prompt_tokens": 12, "completion_tokens": STREAM_EVENTS}

_numbers = itertools.count()


@dataclass(frozen=True)
class Routes:
    direct: str
    relayed: str


@dataclass(frozen=True)
class Comparison:
    """Medians, in milliseconds."""

    direct: float
    relayed: float

    def __str__(self) -> str:
        return f"{self.added:,.2f} ms, on {self.direct:,.2f} ms"

    @property
    def added(self) -> float:
        return self.relayed - self.direct

    @property
    def meets_target(self) -> bool:
        return self.added < MAX_ADDED_MS and self.added <= MAX_ADDED_TIMES * self.direct


async def _answer(request: web.Request) -> web.StreamResponse:
    await request.read()
    head = {"id": f"chatcmpl-{next(_numbers)}", "model": "gpt-4o-mini"}
    if "stream" not in request.query:
        choice = {"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        return web.json_response(head | {"choices": [choice], "usage": USAGE})
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    word = json.dumps(head | {"choices": [{"index": 0, "delta": {"content": "word "}}]})
    for _ in range(STREAM_EVENTS):
        await asyncio.sleep(EVENT_GAP_SECONDS)
        await response.write(f"data: {word}\n\n".encode())
    last = json.dumps(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": USAGE})
    await response.write_eof(f"data: {last}\n\ndata: [DONE]\n\n".encode())
    return response


def _stand_in(listener: socket.socket) -> None:
    app = web.Application(client_max_size=2**26)
    app.router.add_post(PATH, _answer)
    web.run_app(app, sock=listener, backlog=2_048, print=None, access_log=None)


@contextmanager
def servers() -> Iterator[tuple[rig.Rig, Routes]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        stand_in = multiprocessing.Process(target=_stand_in, args=(listener,), daemon=True)
        stand_in.start()
    try:
        with rig.running(TRACEBELL_UPSTREAMS=json.dumps({"openai": origin})) as server:
            yield server, Routes(origin + PATH, f"http://127.0.0.1:{server.port}/proxy/{server.key}/openai{PATH}")
    finally:
        stand_in.kill()
        stand_in.join()


def _request(size: int = 0, *, stream: bool = False) -> bytes:
    text = f"Question {next(_numbers)}. " + "Where is my order? " * (size // 19)
    messages = [{"role": "user", "content": text}]
    return json.dumps({"model": "gpt-4o-mini", "stream": stream, "messages": messages}).encode()


async def _time(client: aiohttp.ClientSession, url: str, body: bytes) -> float:
    start = time.perf_counter()
    async with client.post(url, data=body) as response:
        await response.read()
    return (time.perf_counter() - start) * 1_000


@asynccontextmanager
async def _warm_client(routes: Routes) -> AsyncIterator[aiohttp.ClientSession]:
    connector, headers = aiohttp.TCPConnector(limit=0), {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as client:
        for url in [routes.direct, routes.relayed] * WARM_UP_CALLS:
            await _time(client, url, _request())
        yield client


async def one_at_a_time(routes: Routes, calls: int, size: int = 0, pause: float = 0) -> Comparison:
    """With no `pause` between pairs, a call also competes with the recording of the one before."""
    direct, relayed = [], []
    async with _warm_client(routes) as client:
        for _ in range(calls):
            body = _request(size)
            direct.append(await _time(client, routes.direct, body))
            relayed.append(await _time(client, routes.relayed, body))
            await asyncio.sleep(pause)
    return Comparison(median(direct), median(relayed))


async def streams_at_once(routes: Routes, streams: int) -> Comparison:
    """Each stream lasts a second, and its time includes connecting."""
    medians = []
    for url in (routes.direct, routes.relayed):
        async with _warm_client(routes) as client:
            calls = [_time(client, f"{url}?stream", _request(stream=True)) for _ in range(streams)]
            medians.append(median(await asyncio.gather(*calls)))
    return Comparison(*medians)


def measure() -> None:
    report.heading("The proxy: time added to a direct call, at the median")
    with servers() as (_, routes):
        small = asyncio.run(one_at_a_time(routes, CALLS))
        report.figure(
            "a small call", str(small), f"{MAX_ADDED_MS} ms, {MAX_ADDED_TIMES} times", holds=small.meets_target
        )
        report.figure(f"{STREAMS} streams at once", str(asyncio.run(streams_at_once(routes, STREAMS))))
        report.figure("a 1 MB request", str(asyncio.run(one_at_a_time(routes, 100, size=10**6, pause=0.05))))
