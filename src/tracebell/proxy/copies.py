"""The copies of replies that are kept for recording, within a limit for each and one for all."""

from dataclasses import dataclass

MAX_REPLY_BYTES = 16 * 2**20
MAX_TOTAL_BYTES = 256 * 2**20


@dataclass
class Room:
    """What the replies now being relayed may still take."""

    free: int = MAX_TOTAL_BYTES


class Copy:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._kept = bytearray()
        self.overflowed = False

    def add(self, chunk: bytes) -> None:
        if self.overflowed:
            return
        if len(chunk) > min(self._room.free, MAX_REPLY_BYTES - len(self._kept)):
            self.overflowed = True
            self._drop()
        else:
            self._room.free -= len(chunk)
            self._kept += chunk

    def take(self) -> bytes:
        body = bytes(self._kept)
        self._drop()
        return body

    def _drop(self) -> None:
        self._room.free += len(self._kept)
        self._kept.clear()
