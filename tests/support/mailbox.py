"""A real SMTP server on loopback. To reach it, set SSL_CERT_FILE to `ca_file`, and TRACEBELL_SMTP_URL to `url`."""

import asyncio
import ssl
import threading
from collections import deque
from dataclasses import dataclass
from email import message_from_bytes, policy
from urllib.parse import quote

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

MODES = ["smtp", "smtp+starttls", "smtps"]
USER, PASSWORD = "bell@example.com", "s3cret:/@#% é"


@dataclass
class Mail:
    sender: str
    recipients: list
    raw: bytes
    encrypted: bool
    logged_in: bool

    @property
    def message(self):
        return message_from_bytes(self.raw, policy=policy.default)

    def part(self, subtype):
        return self.message.get_body([subtype]).get_content()


class Mailbox:
    """Answers a mail with 250, after any replies given to `script`. `mails` holds the refused ones too."""

    def __init__(self, folder, mode="smtp+starttls", certified_for="127.0.0.1"):
        authority = trustme.CA()
        self._mode = mode
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(certified_for).configure_cert(self._tls)
        self.ca_file = folder / "receiver-ca.pem"  # shared with the HTTPS receivers
        authority.cert_pem.write_to_path(self.ca_file, append=True)
        self.mails = []
        self._replies = deque()
        self._arrival = threading.Condition()

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)], daemon=True)
        self._thread.start()
        assert started.wait(15)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def script(self, *replies):
        """Each is a reply code, or `None` for no reply at all."""
        self._replies.extend(replies)

    def wait_for(self, count, timeout=15):
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: len(self.mails) >= count, timeout)
            assert arrived, f"{len(self.mails)} of {count} mails came"
            return list(self.mails)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's name)
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        mail = Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content, encrypted, bool(session.authenticated))
        with self._arrival:
            code = self._replies.popleft() if self._replies else 250
            self.mails.append(mail)
            self._arrival.notify_all()
        if code is None:
            await self._stop.wait()
        return f"{code} s3cret words of the server"

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        tls = self._tls if self._mode == "smtps" else None
        server = await self._loop.create_server(self._session, "127.0.0.1", 0, ssl=tls)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.url = f"{self._mode}://{quote(USER, safe='')}:{quote(PASSWORD, safe='')}@{self.address}"
        started.set()
        await self._stop.wait()
        server.close()

    def _session(self):
        tls = self._tls if self._mode == "smtp+starttls" else None
        return SMTP(self, hostname="mailbox", tls_context=tls, authenticator=_authenticate, auth_require_tls=bool(tls))


def _authenticate(_server, _session, _envelope, _mechanism, given):
    return AuthResult(success=(given.login, given.password) == (USER.encode(), PASSWORD.encode()), handled=False)
