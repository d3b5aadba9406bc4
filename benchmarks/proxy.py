"""The time that the proxy adds to a call, against the same call made straight to a stand-in on loopback.

The real server, the stand-in and this client are three processes. Direct and relayed calls take turns, each is a new
conversation, and recording is on. Exits with 1 if a small call gains 2 ms, or more than five times its direct time.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from statistics import median

import aiohttp
from aiohttp import web

MAX_ADDED_MS, MAX_ADDED_TIMES = 2, 5
PATH = "/v1/chat/completions"
WARM_UP_CALLS = 20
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
def servers() -> Iterator[Routes]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        stand_in = multiprocessing.Process(target=_stand_in, args=(listener,), daemon=True)
        stand_in.start()
    try:
        with _tracebell(origin) as base_url:
            yield Routes(origin + PATH, base_url + PATH)
    finally:
        stand_in.kill()
        stand_in.join()


@contextmanager
def _tracebell(origin: str) -> Iterator[str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TRACEBELL_")}
    variables |= {"TRACEBELL_GRPC_PORT": "0", "TRACEBELL_UPSTREAMS": json.dumps({"openai": origin})}
    with tempfile.TemporaryDirectory() as data:
        command = [sys.executable, "-m", "tracebell", "serve", "--port", "0", "--data", data]
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
            try:
                output = ""
                for line in server.stdout:
                    output += line
                    if found := re.search(r"Ingest key: (\S+).*is listening on (\S+)", output, re.DOTALL):
                        yield f"{found[2]}/proxy/{found[1]}/openai"
                        return
                raise RuntimeError("the server ended before it listened")
            finally:
                server.terminate()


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


def measure(calls: int = 2_000, streams: int = 500) -> dict[str, Comparison]:
    """The first is the one that has a target."""
    with servers() as routes:
        return {
            "A small call": asyncio.run(one_at_a_time(routes, calls)),
            f"{streams} streams at once": asyncio.run(streams_at_once(routes, streams)),
            "A 1 MB request": asyncio.run(one_at_a_time(routes, max(calls // 20, 1), size=10**6, pause=0.05)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2_000)
    parser.add_argument("--streams", type=int, default=500)
    results = measure(**vars(parser.parse_args()))
    print("| Median, ms | Direct | Relayed | Added | Added / direct |\n|---|---|---|---|---|")
    for name, times in results.items():
        figures = (times.direct, times.relayed, times.added, times.added / times.direct)
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in figures))
    sys.exit(0 if next(iter(results.values())).meets_target else 1)


if __name__ == "__main__":
    main()
