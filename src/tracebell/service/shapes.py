"""What the values that the use cases take and return have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from tracebell.clock import to_datetime, to_text

MAX_INTEGER = 2**63 - 1

Identifier = Annotated[int, Field(strict=True, ge=1, le=MAX_INTEGER)]

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
"""UTC, as `2026-08-06T09:20:01Z`."""


class View(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Input(BaseModel):
    """Refuses unknown fields: a misspelt `until` must not mute for good."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, hide_input_in_errors=True)


def optional_time(time: int | None) -> Time | None:
    return None if time is None else to_text(time)


def precise_time(time: int) -> Time:
    return to_datetime(time).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
