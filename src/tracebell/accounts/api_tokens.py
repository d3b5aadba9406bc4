"""API tokens, stored hashed."""

from sqlalchemy import Connection, select

from tracebell.accounts.access import Actor
from tracebell.accounts.names import checked_name
from tracebell.errors import Unauthenticated
from tracebell.secrets import fingerprint, random_text
from tracebell.storage.schema import api_tokens


def create(connection: Connection, name: str, now: int) -> str:
    """The token, which cannot be read again."""
    token = f"tb_api_{random_text(40)}"
    insert = api_tokens.insert().values(name=checked_name(name), fingerprint=fingerprint(token), created_at=now)
    connection.execute(insert)
    return token


def actor_for(connection: Connection, token: str) -> Actor:
    name = connection.scalar(select(api_tokens.c.name).where(api_tokens.c.fingerprint == fingerprint(token)))
    if name is None:
        raise Unauthenticated("unknown API token")
    return Actor(name)
