"""Each table has one folder that writes it."""

import ast
from collections import defaultdict
from pathlib import Path

import tracebell
from tracebell.db import account_schema, ingest_schema, proxy_schema, schema, sweep_schema

SOURCE = Path(tracebell.__file__).parent
TABLES = {
    name
    for module in (schema, account_schema, ingest_schema, proxy_schema, sweep_schema)
    for name, value in vars(module).items()
    if isinstance(value, schema.Table)
}
OWNERS = {
    "db": "installation_notes",
    "accounts": "workspaces projects own_prices ingest_keys users members invitations links sign_ins "
    "password_attempts api_tokens sent_forms",
    "alerts": "channels deliveries",
    "incidents": "incidents occurrences incident_events",
    "sweep": "due_traces receipts late_exports repricings sweep_states detector_errors sightings handovers "
    "ledger_lines ledger_entries",
    "ingest": "rosters losses",
    "proxy": "stops proxy_traces proxy_calls proxy_links",
    "ops": "pulses",
}
WRITING_METHODS = {"insert", "update", "delete"}
WRITING_FUNCTIONS = WRITING_METHODS | {"upsert", "Upsert", "insert_rows", "delete_in_batches"}


def tables_written(code):
    """Follows a table through an import's alias, an assignment and a loop over several."""
    nodes = list(ast.walk(ast.parse(code)))
    meanings = defaultdict(set)

    def tables_in(node):
        match node:
            case ast.Name(name):
                return meanings[name]
            case ast.Attribute(ast.Name(module), name) if module.endswith("schema"):
                return {name} & TABLES
            case ast.Tuple(parts) | ast.List(parts):
                return set().union(*map(tables_in, parts))
        return set()

    for node in nodes:
        match node:
            case ast.ImportFrom(str(module), names) if module.endswith("schema"):
                meanings.update({each.asname or each.name: {each.name} & TABLES for each in names})
            case ast.For(target, value) | ast.Assign([target], value):
                for name in ast.walk(target):
                    if isinstance(name, ast.Name):
                        meanings[name.id] |= tables_in(value)
    written = set()
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(table, method)) if method in WRITING_METHODS:
                written |= tables_in(table)
            case ast.Call(ast.Name(function) | ast.Attribute(ast.Name(function)), arguments) if (
                function in WRITING_FUNCTIONS
            ):
                written.update(*map(tables_in, arguments))
    return written


def test_each_table_is_written_by_its_own_folder_alone():
    writers = {table: set() for table in TABLES}
    for path in SOURCE.rglob("*.py"):
        if "schema" in (code := path.read_text()) and "migrations" not in path.parts:
            for table in tables_written(code):
                writers[table].add(path.relative_to(SOURCE).parts[0])
    assert writers == {table: {folder} for folder, tables in OWNERS.items() for table in tables.split()}
