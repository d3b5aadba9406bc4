"""A project's content policy, applied to what is about to be stored."""

import hmac
import re
from collections.abc import Iterable

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tracebell.capture.limits import Part
from tracebell.capture.masking import LEAST_TOKEN_LENGTH, SECRET_NAME, is_card_number, mask, placeholder, screen
from tracebell.capture.metadata import keep_only_metadata
from tracebell.model.project import ContentPolicy
from tracebell.model.span import MAX_NAME_LENGTH

_ENCODED_SECRET_KEY = rf"(?:{SECRET_NAME}|(?i:token))\x12"  # the tag of the value follows the key
_ENCODED_LONG_INTEGER = r"[\x08-\x0b]\x18[\x80-\xff]{6}"  # as long as a card number
_may_hold_secret = screen(_ENCODED_SECRET_KEY, _ENCODED_LONG_INTEGER)
_SECRET_KEY = re.compile(rf"{SECRET_NAME}\Z", re.ASCII)
_KEY_ENDING = 32


class Redactor:
    """For one request: it remembers the texts that it has seen, since each call repeats the conversation so far."""

    def __init__(self, policy: ContentPolicy, digest_key: bytes = b"") -> None:
        self._keeps_all = policy == ContentPolicy.RAW
        self._drops_content = policy == ContentPolicy.METADATA
        self._digest_key = digest_key
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def apply(self, part: Part, encoded: bytes) -> bytes:
        """The encoding to store, given `part`'s own. `part` may be changed."""
        if self._keeps_all:
            return encoded
        if self._drops_content:
            keep_only_metadata(part)
            encoded = _encode(part)
        # One pass over the bytes clears most spans, without a visit to any attribute.
        if not _may_hold_secret(encoded):
            return encoded
        self._mask_part(part)
        return _encode(part)

    def name(self, text: str) -> str:
        """A name that held a secret ends in a digest, so that detectors still tell it from others."""
        if self._keeps_all:
            return text
        if (name := self._names.get(text)) is None:
            name = self._text(text)
            if name != text:
                ending = "#" + hmac.digest(self._digest_key, text.encode(), "sha256")[:6].hex()
                name = name[: MAX_NAME_LENGTH - len(ending)] + ending
            self._names[text] = name
        return name

    def _text(self, text: str) -> str:
        if (masked := self._texts.get(text)) is None:
            masked = self._texts[text] = mask(text.encode()).decode()
        return masked

    def _mask_part(self, part: Part) -> None:
        self._mask_pairs(part.attributes)
        if isinstance(part, Span):
            part.name, part.trace_state = self.name(part.name), self._text(part.trace_state)
            if part.status.message:
                part.status.message = self._text(part.status.message)
            for event in part.events:
                event.name = self._text(event.name)
                self._mask_pairs(event.attributes)
            for link in part.links:
                link.trace_state = self._text(link.trace_state)
                self._mask_pairs(link.attributes)
        elif isinstance(part, InstrumentationScope):
            part.name, part.version = self._text(part.name), self._text(part.version)
        else:
            del part.entity_refs[:]

    def _mask_pairs(self, pairs: Iterable[KeyValue]) -> None:
        for pair in pairs:
            key, value = pair.key, pair.value
            if _names_secret(key, value):
                value.string_value = placeholder("secret")
            else:
                self._mask_value(value)
            if (name := self.name(key)) != key:
                pair.key = name

    def _mask_value(self, value: AnyValue) -> None:
        match value.WhichOneof("value"):
            case "string_value":
                text = value.string_value
                if (masked := self._text(text)) != text:
                    value.string_value = masked
            case "bytes_value":
                value.bytes_value = mask(value.bytes_value)
            case "int_value" if is_card_number(b"%d" % value.int_value):
                value.string_value = placeholder("card")
            case "array_value":
                for member in value.array_value.values:
                    self._mask_value(member)
            case "kvlist_value":
                self._mask_pairs(value.kvlist_value.values)


def _names_secret(key: str, value: AnyValue) -> bool:
    ending = key[-_KEY_ENDING:]
    if _SECRET_KEY.search(ending):
        return not value.HasField("bool_value")
    return ending.lower().endswith("token") and len(value.string_value) >= LEAST_TOKEN_LENGTH


def _encode(part: Part) -> bytes:
    part.DiscardUnknownFields()  # what cannot be read cannot be masked
    return part.SerializeToString()
