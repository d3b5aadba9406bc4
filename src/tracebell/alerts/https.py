"""Posting to a URL that a user chose: only to allowed addresses, with TLS verified and no redirect followed."""

import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from functools import partial

import aiohttp

from tracebell.alerts import guard
from tracebell.alerts.failures import UNTRUSTED_CERTIFICATE, SendFailed, Throttled, not_connected
from tracebell.clock import DAY, SECOND, Clock, from_datetime

USER_AGENT = "rendfly-alerts/1"
LONGEST_RETRY_AFTER = DAY


class _AddressRefused(OSError):
    pass


class Https:
    def __init__(self, session: aiohttp.ClientSession, clock: Clock) -> None:
        self._session = session
        self._clock = clock

    async def post_json(self, url: str, body: bytes, headers: Mapping[str, str]) -> None:
        """Raise `SendFailed` unless the answer is a 2xx. The reply's body is never read."""
        headers = {"Content-Type": "application/json", "User-Agent": USER_AGENT, **headers}
        try:
            reply = await self._session.post(guard.parse_url(url), data=body, headers=headers, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            raise SendFailed(_describe(error)) from None
        reply.close()
        if 300 <= reply.status < 400:
            raise SendFailed(f"HTTP {reply.status}: redirects are not followed, so save the final URL")
        if not 200 <= reply.status < 300:
            failure = Throttled if reply.status == 429 else SendFailed
            raise failure(f"HTTP {reply.status}", retry_after(reply.headers.get("Retry-After", ""), self._clock()))


@asynccontextmanager
async def open_https(exempt: guard.Networks, clock: Clock) -> AsyncIterator[Https]:
    connector = aiohttp.TCPConnector(
        ssl=ssl.create_default_context(),  # aiohttp's own read SSL_CERT_FILE when it was imported
        socket_factory=partial(guarded_socket, exempt),
        limit=0,  # a shared limit would let slow destinations hold up the others
        force_close=True,
    )
    # Projects may share a host, so no cookie is kept.
    async with aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
    ) as session:
        yield Https(session, clock)


def guarded_socket(exempt: guard.Networks, address_info: aiohttp.AddrInfoType) -> socket.socket:
    """The client asks for a socket for each address just before it connects, whether looked up or literal."""
    family, kind, protocol, _, address = address_info
    if not guard.is_allowed(str(address[0]), exempt):
        raise _AddressRefused(guard.NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


def retry_after(header: str, now: int) -> int:
    """How long a `Retry-After` of seconds or a date asks to wait. Zero if it is neither."""
    try:
        wait = int(header) * SECOND if header.isdecimal() else from_datetime(parsedate_to_datetime(header)) - now
    except (ValueError, OverflowError):
        return 0
    return max(0, min(wait, LONGEST_RETRY_AFTER))


def _describe(error: Exception) -> str:
    """aiohttp's own messages quote the URL."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return UNTRUSTED_CERTIFICATE
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError():
            return guard.NOT_RESOLVED
        case aiohttp.ClientConnectorError(os_error=_AddressRefused()):
            return guard.NOT_PUBLIC
        case aiohttp.ClientConnectorError():
            return not_connected(error)
        case aiohttp.InvalidURL():
            return "the URL's host is not valid"
        case aiohttp.ClientResponseError():
            return "the reply was not valid HTTP"
        case _:
            return "the connection closed before a reply came"
