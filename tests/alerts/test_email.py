from email import message_from_bytes, policy

import pytest
from hypothesis import given, strategies

from support.mailbox import MODES, Mailbox
from tracebell.alerts.channels import check_destination
from tracebell.alerts.mail import compose
from tracebell.errors import Invalid
from tracebell.settings import Settings, SmtpServer, load_settings


@pytest.fixture
def error_from(world, tmp_path, monkeypatch):
    def send(url):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "receiver-ca.pem"))
        world.configure(smtp_url=url, smtp_from="Glocke Süd <bell@example.com>")
        channel = world.add_channel("oncall@example.com", kind="email", signed=False)
        world.queue()
        world.dispatch()
        return world.log(channel)[0].last_error

    return send


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_logs_in_and_delivers_text_and_html(tmp_path, error_from, mode):
    with Mailbox(tmp_path, mode) as mailbox:
        assert error_from(mailbox.url) is None
    [mail] = mailbox.mails
    assert (mail.sender, mail.logged_in, mail.encrypted) == ("bell@example.com", True, mode != "smtp")
    assert mail.message["Subject"] == "[New] support-bot: agent_loop (tool:search_2)"
    assert mail.part("plain").startswith("[New] The same call was made 5 times.")
    assert '<a href="https://bell.example/app/workspaces/7/projects/1/incidents/2">' in mail.part("html")


def test_a_relay_needs_no_login(tmp_path, error_from):
    with Mailbox(tmp_path, "smtp") as mailbox:
        assert error_from(f"smtp://{mailbox.address}") is None
    assert not mailbox.mails[0].logged_in


@pytest.mark.parametrize(
    ("server", "start", "error"),
    [
        ({"mode": "smtps", "certified_for": "other.example"}, "smtps://", "for another host"),
        ({"certified_for": "other.example"}, "smtp+starttls://", "for another host"),
        ({"mode": "smtp"}, "smtp+starttls://", "does not offer the STARTTLS"),
        ({"mode": "smtp"}, "smtps://", "check the scheme and port"),
        ({}, "smtp+starttls://me:wrong@", "refused the credentials"),
    ],
)
def test_a_wrong_set_up_is_named_and_sends_nothing(tmp_path, error_from, server, start, error):
    with Mailbox(tmp_path, **server) as mailbox:
        assert error in error_from(start + mailbox.address)
    assert mailbox.mails == []


def test_later_mails_thread_under_the_first_that_arrived(world, connect, mailbox):
    connect("email")
    world.queue()
    world.triage("mute")
    world.triage("unmute")
    world.queue()
    world.triage("resolve")
    world.queue()
    assert [world.dispatch() for _ in range(3)] == [1, 1, 1]
    world.queue(incident=world.add_incident())
    world.dispatch()
    messages = [mail.message for mail in mailbox.mails]
    first = messages[0]["Message-ID"]
    for header in ("In-Reply-To", "References"):
        assert [message[header] for message in messages] == [None, first, first, None]
    assert len({message["Message-ID"] for message in messages}) == 4
    assert [message["Subject"] for message in messages[1:3]] == [f"Re: {messages[0]['Subject']}"] * 2
    assert messages[3]["Subject"].startswith("[New] ")
    assert mailbox.mails[1].part("plain").startswith("[Resolved] ")
    assert "<p>[Resolved] " in mailbox.mails[1].part("html")


@pytest.mark.parametrize("options", [{}, {"smtp_url": "smtp://127.0.0.1"}, {"smtp_from": "a@example.com"}])
def test_without_a_server_adding_says_what_to_set(options):
    with pytest.raises(Invalid, match=r"TRACEBELL_SMTP_URL.*TRACEBELL_SMTP_FROM"):
        check_destination("email", "oncall@example.com", Settings(**options))


@pytest.mark.parametrize(
    "address",
    ["", "a", "a@", "a@b.c, d@e.f", "A <a@b.c>", "a@b.c\n", "a..b@c.d", "=?utf-8?q?a?=@b.c", "a" * 251 + "@b.c"],
)
def test_a_channel_takes_one_valid_address(address):
    settings = Settings(smtp_url="smtp://127.0.0.1", smtp_from="a@example.com")
    check_destination("email", "o'neil+bell@mail.example.com", settings)
    with pytest.raises(Invalid, match="one email address"):
        check_destination("email", address, settings)


@pytest.mark.parametrize(
    "options",
    [
        {"smtp_url": "https://me:s3cret@host:25"},
        {"smtp_url": "smtp://me:s3cret/x@host"},
        {"smtp_url": "smtp://me:12#s3cret@host"},
        {"smtp_url": "smtps://"},
        {"smtp_from": "bell"},
        {"smtp_from": "a@example.com, b@example.com"},
        {"pagerduty_url": "http://127.0.0.1"},
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(options):
    with pytest.raises(Invalid, match=f"TRACEBELL_{next(iter(options)).upper()}: must be") as refusal:
        load_settings(**options)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(("mode", "port"), list(zip(MODES, [25, 587, 465], strict=True)))
def test_each_mode_has_its_port(mode, port):
    assert SmtpServer.at(Settings(smtp_url=f"{mode}://host").smtp_url).port == port


@given(strategies.lists(strategies.sampled_from(["=?utf-8?q?", "=0A", "?=", "\r\n", "Bcc: a", " ", "é🔔", "x" * 80])))
def test_any_subject_stays_one_header(pieces):
    settings = Settings(smtp_from="a@example.com")
    sent = compose(settings, to="b@example.com", subject="[New] " + "".join(pieces), text="", html="", now=0)
    read = message_from_bytes(sent.as_bytes(), policy=policy.default)
    assert read.keys() == sent.keys()
    assert read["Subject"].isprintable()
