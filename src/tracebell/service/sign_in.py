"""The ways into the dashboard. Each ends in a session, which is the value of the cookie."""

from tracebell.accounts import links, sign_ins
from tracebell.accounts.links import Purpose
from tracebell.accounts.sign_ins import Client
from tracebell.service.installation import Installation


def to_demo(installation: Installation, secret: str, client: Client) -> str:
    now = installation.clock()
    with installation.database.write() as connection:
        return sign_ins.create(connection, links.user_id_of(connection, Purpose.DEMO, secret, now), client, now)
