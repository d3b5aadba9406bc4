"""What every role and command does first: check that the database is the right one, and bring it up to date."""

from contextlib import closing

from sqlalchemy import Connection, select

from tracebell.errors import Invalid
from tracebell.secrets import KEY_FILE, Vault
from tracebell.service.installation import Installation
from tracebell.settings import Settings
from tracebell.storage import migrations, notes
from tracebell.storage.database import DATABASE_FILE, Database
from tracebell.storage.notes import Note
from tracebell.storage.schema import projects
from tracebell.storage.span_schema import span_blocks
from tracebell.storage.sql_spans.store import SqlSpanStore


def prepare(installation: Installation) -> None:
    """Safe in any number of processes at once. It is one transaction, so a refusal changes nothing."""
    settings = installation.settings
    with migrations.sole_turn(installation.database) as connection:
        is_current, noted = migrations.is_current(connection), notes.read(connection)
        if Note.UNFINISHED_MOVE in noted:
            raise Invalid("the move to this database was not finished: run `tracebell migrate-data` again")
        if settings.database_url and not migrations.revision(connection) and (settings.data / DATABASE_FILE).exists():
            raise Invalid(
                f"TRACEBELL_DATABASE_URL names an empty database, and {settings.data} holds an installation: "
                "move it there with `tracebell migrate-data`, or name another folder with --data"
            )
        check_key(connection, installation.vault)
        if not is_current:
            migrations.upgrade(connection)
        if Note.KEY_CHECK not in noted:
            notes.put(connection, Note.KEY_CHECK, installation.vault.seal(Note.KEY_CHECK))
        if Note.SPANS_IN_CLICKHOUSE in noted and not settings.clickhouse_url:
            raise Invalid("this installation keeps its spans in ClickHouse: set TRACEBELL_CLICKHOUSE_URL")
        if Note.SPANS_IN_CLICKHOUSE not in noted and settings.clickhouse_url:
            _check_spans_moved(connection, installation)
            notes.put(connection, Note.SPANS_IN_CLICKHOUSE)


def require_key(settings: Settings) -> None:
    """Call it before `Installation.open`, which makes a new key where it finds none."""
    try:
        if existing_key(settings) or not (settings.database_url or (settings.data / DATABASE_FILE).exists()):
            return
    except OSError as error:
        raise Invalid(f"cannot use the data folder {settings.data}: {error.strerror}") from None
    with closing(open_database(settings)) as database, database.read() as connection:
        has_key = Note.KEY_CHECK in notes.read(connection)
    if has_key and not existing_key(settings):  # asked again, since a process that started with us may have made both
        raise Invalid(
            "the secret key of this database is missing: "
            f"set TRACEBELL_SECRET_KEY to it, or put {KEY_FILE} back in {settings.data}"
        )


def check_key(connection: Connection, vault: Vault) -> None:
    if sealed := notes.read(connection).get(Note.KEY_CHECK):
        vault.unseal(sealed)


def existing_key(settings: Settings) -> str | None:
    if settings.secret_key:
        return settings.secret_key.get_secret_value()
    path = settings.data / KEY_FILE
    return path.read_text(errors="replace").strip() if path.exists() else None


def open_database(settings: Settings) -> Database:
    return Database(settings.database_url.get_secret_value() if settings.database_url else settings.data)


def _check_spans_moved(connection: Connection, installation: Installation) -> None:
    """ClickHouse may take over once it has the newest block and the same totals, which a broken or stale move lacks."""
    blocks, old, new = span_blocks.c, SqlSpanStore(installation.database), installation.spans
    newest = connection.execute(select(blocks.project_id, blocks.trace_id).order_by(blocks.id.desc()).limit(1)).first()
    if newest is None:
        return
    trace = (connection, newest.project_id, [newest.trace_id.hex()])
    project_ids = connection.scalars(select(projects.c.id)).all()
    if old.stored_counts(*trace) != new.stored_counts(*trace) or any(
        old.totals(connection, each).spans > new.totals(connection, each).spans for each in project_ids
    ):
        raise Invalid(
            "the spans are in the database, and not in the ClickHouse that TRACEBELL_CLICKHOUSE_URL names: "
            "move them with `tracebell migrate-data`, or unset it"
        )
