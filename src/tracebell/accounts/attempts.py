"""The limit on guessing passwords. An attempt counts before it is checked, so parallel ones cannot pass the limit."""

import ipaddress

from sqlalchemy import Connection, func, select

from tracebell.accounts.users import normal_email
from tracebell.clock import MINUTE
from tracebell.errors import Invalid
from tracebell.secrets import fingerprint
from tracebell.storage.account_schema import password_attempts as attempts

WINDOW = 15 * MINUTE
MOST_PER_ACCOUNT = 10
MOST_PER_NETWORK = 30


class TooManyAttempts(Invalid):
    pass


def check(connection: Connection, email: str, address: str | None, now: int) -> None:
    recent = select(func.count()).select_from(attempts).where(attempts.c.at > now - WINDOW)
    of_account = connection.execute(recent.filter_by(account=_account(email))).scalar_one()
    of_network = connection.execute(recent.filter_by(network=_network(address))).scalar_one() if address else 0
    if of_account >= MOST_PER_ACCOUNT or of_network >= MOST_PER_NETWORK:
        raise TooManyAttempts(f"too many wrong passwords: try again in {WINDOW // MINUTE} minutes")


def count(connection: Connection, email: str, address: str | None, now: int) -> None:
    check(connection, email, address, now)
    connection.execute(attempts.delete().where(attempts.c.at <= now - WINDOW))
    connection.execute(attempts.insert().values(account=_account(email), network=_network(address), at=now))


def forget(connection: Connection, email: str) -> None:
    connection.execute(attempts.delete().filter_by(account=_account(email)))


def _account(email: str) -> str:
    """Hashed, since people type passwords into the wrong field."""
    return fingerprint(normal_email(email))


def _network(address: str | None) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        ip = ipaddress.ip_address(address or "")
    except ValueError:
        return address or ""
    return str(ip) if ip.version == 4 else str(ip.ipv4_mapped or ipaddress.IPv6Network((int(ip), 64), strict=False))
