"""How an attempt to send ends badly, whatever carried it."""

import errno

UNTRUSTED_CERTIFICATE = (
    "the TLS certificate is untrusted, expired or for another host (a private CA goes in SSL_CERT_FILE)"
)


class SendFailed(Exception):
    """One attempt failed. The message is stored and shown, so it holds neither the destination nor its reply."""

    def __init__(self, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Throttled(SendFailed):
    """The destination asks for fewer requests."""


def not_connected(error: OSError) -> str:
    return f"could not connect ({errno.errorcode.get(error.errno or 0, 'no address answered')})"
