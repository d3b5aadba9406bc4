"""The one place where the SDK's own errors stop."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("tracebell_sdk")

reraise = False
"""The SDK's tests set this, so that no fault hides in a log."""


@contextmanager
def guard() -> Iterator[None]:
    """For a block or a function of ours, never around the application's code."""
    try:
        yield
    except Exception:
        if reraise:
            raise
        log.exception("tracebell could not record something; the application is unaffected")
