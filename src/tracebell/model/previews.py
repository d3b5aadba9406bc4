"""The few words by which a run is known in a list, and found by a search."""

from msgspec import Struct

MAX_PREVIEW_LENGTH = 200
CUT = "…"


class Previews(Struct, frozen=True, gc=False):
    input: str | None = None
    """What the user asked."""
    output: str | None = None
    """The final answer."""
    error: str | None = None

    @property
    def folded(self) -> str | None:
        """Those that have capitals beyond ASCII, without case. A database knows the case of no other letters."""
        texts = [text for text in (self.input, self.output, self.error) if text and not text.rstrip(CUT).isascii()]
        return (
            " ".join([text.casefold() for text in texts if text.casefold().encode() != text.encode().lower()]) or None
        )


NO_PREVIEWS = Previews()
