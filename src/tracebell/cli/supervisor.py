"""Keeps one worker process running beside the web process."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tracebell import metrics
from tracebell.settings import PREFIX, Settings

CHECK_SECONDS = 0.5
STOP_SECONDS = 15

log = logging.getLogger(__name__)


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    outside = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
    stop = threading.Event()
    keeper = threading.Thread(target=_keep_running, args=(outside | settings.as_environment(), stop), name="supervisor")
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _keep_running(environment: dict[str, str], stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            outcome = f"ended with status {_run_worker(environment, stop)}"
        except OSError as error:  # such as no memory or no free file descriptor, which may pass
            outcome = f"could not start ({error})"
        if not stop.wait(CHECK_SECONDS):
            log.error("the worker %s, and is being started again", outcome)
            metrics.worker_restarts.inc()


def _run_worker(environment: dict[str, str], stop: threading.Event) -> int:
    command = [sys.executable, "-P", "-m", "tracebell.cli.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as worker:
        while worker.poll() is None and not stop.wait(CHECK_SECONDS):
            pass
        try:
            worker.communicate(timeout=STOP_SECONDS)  # closes its standard input
        except subprocess.TimeoutExpired:
            worker.kill()
    return worker.returncode
