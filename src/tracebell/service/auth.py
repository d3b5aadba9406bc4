"""From a credential to an actor."""

import hmac

from tracebell.accounts import api_tokens, ingest_keys
from tracebell.accounts.access import Actor
from tracebell.errors import Unauthenticated
from tracebell.model.project import Project
from tracebell.secrets import fingerprint
from tracebell.service.installation import Installation

ADMIN = Actor("admin token")


def actor_for_token(installation: Installation, token: str) -> Actor:
    admin_token = installation.settings.admin_token
    # Fingerprints are all one length, so the time taken tells nothing about the admin token.
    if admin_token and hmac.compare_digest(fingerprint(token), fingerprint(admin_token.get_secret_value())):
        return ADMIN
    if ingest_keys.has_key_form(token):
        raise Unauthenticated("an ingest key can only send traces: use an API token")
    with installation.database.read() as connection:
        return api_tokens.actor_for(connection, token)


def project_for_ingest(installation: Installation, authorization: str | None) -> Project:
    """`authorization` is the value of the header."""
    scheme, _, key = (authorization or "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("send an ingest key in the header Authorization: Bearer <key>")
    with installation.database.read() as connection:
        return ingest_keys.project_for(connection, key.strip())


def actor_for_session(installation: Installation, session: str) -> Actor:
    raise Unauthenticated("sign in first")
