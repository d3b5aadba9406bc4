"""From a credential to an actor."""

import hmac

from tracebell.accounts import api_tokens, ingest_keys
from tracebell.accounts.access import Actor
from tracebell.errors import Unauthenticated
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
