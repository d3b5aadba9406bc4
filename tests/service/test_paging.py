import base64
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracebell.errors import Invalid
from tracebell.service.paging import Number, Paging


@given(st.sets(st.integers(1, 2**63 - 1), max_size=12), st.integers(1, 5))
def test_pages_hold_every_item_once_and_none_but_an_only_page_is_empty(ids, limit):
    records = [SimpleNamespace(id=number) for number in sorted(ids)]
    pages = [Paging(limit).page_by_id(records, lambda record: record.id)]
    while pages[-1].next:
        pages.append(Paging(limit, pages[-1].next).page_by_id(records, lambda record: record.id))
    assert [item for page in pages for item in page.items] == sorted(ids)
    assert len(pages) == max(1, -(-len(ids) // limit))


@pytest.mark.parametrize("content", [b"[1]", b"[1,-1]", b"[1,9223372036854775808]", b'[1,"2"]', b"null", b"\xff"])
def test_a_cursor_of_another_shape_is_refused(content):
    with pytest.raises(Invalid, match="cursor"):
        Paging(cursor=base64.urlsafe_b64encode(content).decode()).place(tuple[Number, Number])


@pytest.mark.parametrize("cursor", ["é", "a", "!!!", "\0"])
def test_text_that_is_no_cursor_is_refused(cursor):
    with pytest.raises(Invalid, match="cursor"):
        Paging(cursor=cursor).place(Number)


@pytest.mark.parametrize("limit", [0, 1_001])
def test_the_limit_has_bounds(limit):
    with pytest.raises(Invalid, match="limit"):
        Paging(limit)
