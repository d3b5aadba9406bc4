"""Finding rows whose trace has no blocks. A worker leaves them if it writes just after a deletion, and then dies."""

from tracebell.clock import HOUR
from tracebell.stores.clickhouse.engine import IDS_PER_QUERY, Engine
from tracebell.stores.clickhouse.tables import DERIVED_TABLES

BLOCKS_PER_SHARE = 1_000_000  # the server holds their ids in memory
_SHOWN_AFTER = HOUR  # a replica may have a younger row before it has the blocks


def find(engine: Engine, turn: int, now: int) -> list[tuple[int, list[str]]]:
    """Some such traces, by project. Each turn searches the next share of all ids, so no position has to be kept."""
    shares = engine.rows("SELECT count() FROM span_blocks")[0][0] // BLOCKS_PER_SHARE + 1
    # Not cityHash64, which chooses the shard. Project 0 has the probes.
    in_share = "project_id != 0 AND xxHash64(trace_id) % {shares:UInt64} = {share:UInt64}"
    is_old = "bitShiftRight(version, 64) < {before:Int64}"
    written = " UNION ALL ".join(
        f"SELECT project_id, trace_id FROM {table.name} WHERE {in_share} AND {is_old}" for table in DERIVED_TABLES
    )
    query = f"""
        SELECT project_id, groupUniqArray({IDS_PER_QUERY})(trace_id) FROM ({written})
        WHERE (project_id, trace_id) GLOBAL NOT IN (SELECT project_id, trace_id FROM span_blocks WHERE {in_share})
        GROUP BY project_id"""
    rows = engine.rows(query, shares=shares, share=turn % shares, before=now - _SHOWN_AFTER)
    return [(project_id, [trace_id.hex() for trace_id in trace_ids]) for project_id, trace_ids in rows]
