"""JSON from a wire, where any member may be missing, null or of another type."""

from typing import Any
from urllib.parse import unquote

from tracebell.capture.dialects.values import parsed
from tracebell.errors import Unreadable

Object = dict[str, Any]


def read_object(body: bytes) -> Object:
    document = parsed(decoded(body))
    if not isinstance(document, dict):
        raise Unreadable("The body is not a JSON object.")
    return document


def decoded(body: bytes) -> str:
    return body.decode("utf-8-sig", errors="replace")


def bare_path(path: str) -> str:
    return unquote(path.partition("?")[0]).rstrip("/")


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Object]:
    """The objects of a list. One that stands alone is a list of one."""
    return [member for member in (value if isinstance(value, list) else [value]) if isinstance(member, dict)]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def without_nulls(value: object) -> Object:
    return {key: member for key, member in as_object(value).items() if member is not None}
