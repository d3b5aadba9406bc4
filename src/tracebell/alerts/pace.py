"""How fast a channel may be sent to. Its whole state is one instant: the earliest time of its next send."""

from msgspec import Struct


class Pace(Struct, frozen=True, kw_only=True):
    interval: int
    burst: int
    """How many may go at once after a pause."""

    def allows(self, count: int, next_send_at: int, now: int) -> bool:
        return self.after(count - 1, next_send_at, now) <= now

    def after(self, count: int, next_send_at: int, now: int) -> int:
        """The earliest time of the next send, once `count` have gone now."""
        return max(next_send_at, now - (self.burst - 1) * self.interval) + count * self.interval


UNPACED = Pace(interval=0, burst=1)
