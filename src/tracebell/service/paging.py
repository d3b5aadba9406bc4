"""Lists come in pages. A cursor holds the place of a page's last item, so new items shift nothing."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Protocol, TypeVar

import msgspec
from pydantic import ConfigDict, Field

from tracebell.errors import Invalid
from tracebell.service.shapes import MAX_INTEGER, View

DEFAULT_LIMIT = 100
MAX_LIMIT = 1_000

Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_INTEGER)]
"""An id or a time in a cursor."""


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


Item = TypeVar("Item")
Record = TypeVar("Record")
NumberedRecord = TypeVar("NumberedRecord", bound=_Numbered)


class Page(View, Generic[Item]):
    # For each `Page[…]`, pydantic would search the whole stack for docstrings, which doubles the server's start-up.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    next: str | None = Field(description="The cursor of the next page, or null on the last.")


@dataclass(frozen=True)
class Paging:
    limit: int = DEFAULT_LIMIT
    cursor: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= MAX_LIMIT:
            raise Invalid(f"limit: must be from 1 to {MAX_LIMIT}")

    @property
    def to_fetch(self) -> int:
        """One more than is shown, to learn whether a page follows."""
        return self.limit + 1

    def place(self, shape: Any) -> Any:
        """What the cursor holds, which must be of the type `shape`. `None` on the first page."""
        if not self.cursor:
            return None
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(self.cursor + "=="), type=shape)
        except (ValueError, msgspec.DecodeError):
            raise Invalid("cursor: must be the `next` of an earlier page of this list") from None

    def page(
        self, records: Sequence[Record], view: Callable[[Record], Item], place: Callable[[Record], object]
    ) -> Page[Item]:
        """`records` are those that follow the cursor."""
        shown = records[: self.limit]
        cursor = _cursor(place(shown[-1])) if len(records) > self.limit else None
        return Page(items=[view(record) for record in shown], next=cursor)

    def page_by_id(self, records: Sequence[NumberedRecord], view: Callable[[NumberedRecord], Item]) -> Page[Item]:
        """`records` are the whole of a short list, by rising id."""
        after = self.place(Number) or 0
        return self.page([record for record in records if record.id > after], view, lambda record: record.id)


def _cursor(place: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")
