"""Hashing passwords with argon2id. Never call these inside a write transaction: they are slow on purpose."""

import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from tracebell.errors import Invalid, Unavailable

MIN_LENGTH = 10
MAX_LENGTH = 256
MOST_AT_ONCE = 2
"""Each hash takes 64 MiB."""
MOST_IN_LINE = 10
"""Each holds a thread that the API could use."""

_hasher = PasswordHasher()
_running = threading.BoundedSemaphore(MOST_AT_ONCE)
_line = threading.BoundedSemaphore(MOST_IN_LINE)


def hashed(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise Invalid(f"password: must have from {MIN_LENGTH} to {MAX_LENGTH} characters")
    with _turn():
        return _hasher.hash(_normal(password))


def matches(password_hash: str | None, password: str) -> bool:
    """Does the same work with no hash, so that the time taken does not tell who has an account."""
    if len(password) > MAX_LENGTH:
        return False
    with _turn():
        if password_hash is None:
            _hasher.hash(_normal(password))
            return False
        try:
            return _hasher.verify(password_hash, _normal(password))
        except VerifyMismatchError:
            return False


def _normal(password: str) -> str:
    """Keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password)


@contextmanager
def _turn() -> Iterator[None]:
    if not _line.acquire(blocking=False):
        raise Unavailable("too many people are signing in at once: try again in a moment")
    try:
        with _running:
            yield
    finally:
        _line.release()
