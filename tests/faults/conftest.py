from contextlib import ExitStack
from pathlib import Path

import pytest

from support.faults import is_ready
from support.receiver import Receiver
from support.server import Server, wait_until


@pytest.fixture
def receiver(tmp_path):
    with Receiver(tmp_path) as receiver:
        yield receiver


@pytest.fixture
def serve(tmp_path, receiver):
    """Starts a server, and waits until it is ready. Its project `shop` alerts the receiver."""
    with ExitStack() as stack:

        def serve(env=None, **settings):
            env = {"PYTHONPATH": str(Path(__file__).parent / "site")} | (env or {})
            server = stack.enter_context(Server(tmp_path, receiver=receiver, env=env, **settings))
            shop = server.new_project()
            shop["channel"] = server.new_webhook(shop, receiver.url)
            wait_until(lambda: is_ready(server), timeout=90)
            return server, shop

        yield serve
