"""What a kind of channel provides, and what it is given."""

from typing import Protocol

from msgspec import Struct

from tracebell.alerts.alert import Alert
from tracebell.alerts.https import Https
from tracebell.settings import Settings


class Attempt(Struct, frozen=True, kw_only=True):
    delivery_id: str
    alert: Alert
    destination: str
    signing_secret: str | None
    now: int


class Kind(Protocol):
    """A module with these three functions."""

    def check(self, destination: str, settings: Settings) -> None:
        """Raise `Invalid` for a destination that must not be saved. May block."""

    def mask(self, destination: str) -> str:
        """The part of a destination that may be shown."""

    async def send(self, attempt: Attempt, settings: Settings, https: Https) -> None:
        """Send once, or raise `SendFailed`. The dispatcher limits the time, and retries."""
