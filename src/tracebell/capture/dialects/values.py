"""Shapes of value that several conventions share."""

from typing import TypeVar

from msgspec import DecodeError
from msgspec.json import Decoder

from tracebell.capture.attributes import as_name

Shape = TypeVar("Shape")

CUT_OFF_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})

_REASONS = Decoder(list[object] | str)


def from_json(text: str, decoder: Decoder[Shape]) -> Shape | None:
    """`None` unless the text is JSON of the decoder's shape."""
    try:
        return decoder.decode(text) if text else None
    except (DecodeError, RecursionError):
        return None


def finish_reason(value: object) -> str | None:
    """From one reason, a list with one for each choice, or either as JSON. A choice that was cut off wins."""
    if isinstance(value, str) and value.startswith(("[", '"')):
        value = from_json(value, _REASONS)
    if not isinstance(value, list):
        return as_name(value)
    reasons = [reason for reason in map(as_name, value) if reason]
    for reason in reasons:
        if reason.lower() in CUT_OFF_REASONS:
            return reason
    return reasons[0] if reasons else None
