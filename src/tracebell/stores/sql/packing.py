"""Packing together the blocks of a trace that came in pieces. Apart, each repeats the conversation before it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, select

from tracebell.batching import filling
from tracebell.db.database import Database, Lane, chunks
from tracebell.db.prepared import Prepared
from tracebell.model.block import MAX_SPANS_PER_BLOCK
from tracebell.stores.blocks import HEADER_BYTES, joined, unpacked_size
from tracebell.stores.sql.schema import blocks_lookup, span_blocks

MOST_BYTES_JOINED = 4 * 2**20  # unpacked, so that showing one span stays quick
MOST_BYTES_AT_ONCE = 8 * 2**20

_Values = dict[str, object]

_blocks = span_blocks.c
_HAS_CONTENT = (_blocks.dated + literal_column("0")).is_not(None)  # the sum keeps the planner off the index of dates
_HEADER = func.substr(_blocks.content, literal_column("1"), literal_column(str(HEADER_BYTES)))
_HEADS = blocks_lookup(
    select(*_blocks["id", "trace_id", "span_count", "dated"], _HEADER).where(_HAS_CONTENT).order_by("trace_id", "id")
)
_INTACT = _blocks.project_id == bindparam("project"), _blocks.trace_id == bindparam("trace"), _HAS_CONTENT
# The last block takes in the others, so that spans keep the order in which they came.
_GROW = Prepared(
    span_blocks.update()
    .where(*_INTACT, _blocks.id == bindparam("last"), _blocks.facts == bindparam("own_facts"))
    .values({name: bindparam(name) for name in ("span_count", "dated", "format", "facts", "content")})
)
# Each by its id, since on PostgreSQL a block that commits late can appear between them.
_REMOVE = Prepared(
    span_blocks.delete().where(*_INTACT, _blocks.id == bindparam("piece"), _blocks.span_count == bindparam("own"))
)


class _Piece(NamedTuple):
    id: int
    trace_id: bytes
    span_count: int
    dated: int
    size: int


class _Overtaken(Exception):
    """An erasure, retention or another worker changed the blocks first."""


def pack(database: Database, project_id: int, trace_ids: Sequence[str]) -> None:
    """The work is done before the write lock is taken."""
    with database.read() as reading:
        by_trace = groupby(_pieces(reading, project_id, trace_ids), attrgetter("trace_id"))
        groups = [group for _, own in by_trace for group in filling(1, own, _share_of_block) if len(group) > 1]
        for some in filling(MOST_BYTES_AT_ONCE, groups, lambda group: sum([piece.size for piece in group])):
            places, grown = _joined(reading, project_id, some)
            with suppress(_Overtaken), database.write(Lane.DERIVED_ROWS, project_id) as connection:
                changed = _REMOVE.run_for_each(connection, places) + _GROW.run_for_each(connection, grown)
                if changed != sum(map(len, some)):
                    raise _Overtaken


def _pieces(connection: Connection, project_id: int, trace_ids: Sequence[str]) -> Iterator[_Piece]:
    for block_id, trace_id, count, dated, header in _HEADS.rows(connection, project_id, trace_ids):
        yield _Piece(block_id, trace_id, count, dated, unpacked_size(header))


def _share_of_block(piece: _Piece) -> float:
    return max(piece.span_count / MAX_SPANS_PER_BLOCK, piece.size / MOST_BYTES_JOINED)


def _joined(connection: Connection, project_id: int, groups: list[list[_Piece]]) -> tuple[list[_Values], list[_Values]]:
    """The values for `_REMOVE` and for `_GROW`."""
    ids = [piece.id for group in groups for piece in group]
    query = select(_blocks.id, _blocks.facts, _blocks.content)
    stored = {
        row[0]: row for some in chunks(ids) for row in connection.execute(query.where(_blocks.id.in_(some))).all()
    }
    places, grown = [], []
    for group in groups:
        _, facts, contents = zip(*[stored[piece.id] for piece in group], strict=True)
        place = {"project": project_id, "trace": group[0].trace_id}
        sums = {"span_count": sum([piece.span_count for piece in group]), "dated": max([each.dated for each in group])}
        places += [place | {"piece": piece.id, "own": piece.span_count} for piece in group[:-1]]
        grown.append(place | sums | joined(facts, contents) | {"last": group[-1].id, "own_facts": facts[-1]})
    return places, grown
