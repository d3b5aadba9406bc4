import socket

import pytest

from support.clock import NOW
from support.receiver import Reply
from tracebell.alerts.channels import check_destination
from tracebell.alerts.https import retry_after
from tracebell.clock import DAY, SECOND
from tracebell.errors import Invalid
from tracebell.settings import Settings


@pytest.fixture
def error_from(world, caplog):
    def send(url):
        channel = world.add_channel(url)
        world.queue()
        world.dispatch()
        [delivery] = world.log(channel)
        assert "s3cret" not in f"{caplog.text} {delivery.last_error}"
        assert delivery.status == ("pending" if delivery.last_error else "sent")
        return delivery.last_error

    return send


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_a_failure_and_is_not_followed(receiver, error_from, status):
    receiver.script(Reply(status, {"Location": receiver.url + "/moved"}))
    assert "redirects are not followed" in error_from(receiver.url)
    assert len(receiver.requests) == 1


def test_an_untrusted_certificate_gets_nothing(receiver, error_from, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate is untrusted" in error_from(receiver.url)
    assert receiver.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_address_is_checked_when_saving_and_again_when_sending(world, receiver, error_from, host):
    url = receiver.url.replace("127.0.0.1", host)
    check_destination("webhook", url, Settings(alert_allow_networks=["127.0.0.0/8", "::1/128"]))
    world.settings = Settings()
    with pytest.raises(Invalid, match="not a public address"):
        check_destination("webhook", url, world.settings)
    assert "not a public address" in error_from(url)
    assert receiver.requests == []


def test_a_refused_connection_is_named_as_such(error_from):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{not_listening.getsockname()[1]}/s3cret"
        assert error_from(url) == "could not connect (ECONNREFUSED)"


def test_a_reply_without_end_is_not_read(receiver, error_from):
    receiver.script(Reply(endless=True))
    assert error_from(receiver.url) is None


def test_a_receiver_that_never_answers_times_out(receiver, error_from, monkeypatch):
    monkeypatch.setattr("tracebell.alerts.dispatcher.SEND_SECONDS", 0.1)
    receiver.script(Reply(held=True))
    assert error_from(receiver.url) == "no reply within 0.1 s"


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("120", 120 * SECOND),
        ("Thu, 06 Aug 2026 12:31:00 GMT", 60 * SECOND),
        ("Thu, 06 Aug 2026 12:29:00 GMT", 0),
        ("9" * 30, DAY),
        ("-5", 0),
        ("soon", 0),
        ("", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_is_capped(header, wait):
    assert retry_after(header, NOW) == wait
