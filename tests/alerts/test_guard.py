"""Nothing here looks up a name or opens a connection."""

import socket
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracebell.alerts.guard import check_url, is_allowed
from tracebell.errors import Invalid

NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 198.18.0.1 192.0.0.100 192.88.99.1
    224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:100.64.0.1 ::10.0.0.1
    ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 3fff::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not is_allowed(address, [])


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:2800:220::1"])
def test_a_public_address_is_allowed(address):
    assert is_allowed(address, [])


def test_an_exemption_covers_its_own_network_only():
    exempt = [ip_network("10.1.0.0/16")]
    assert is_allowed("10.1.255.255", exempt)
    assert not is_allowed("10.2.0.0", exempt)
    assert not is_allowed("::1", exempt)


@given(st.ip_addresses(v=4))
def test_writing_an_address_as_ipv6_changes_nothing(address):
    assert is_allowed(f"::ffff:{address}", []) == is_allowed(str(address), [])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://hooks.example/s3cret", "https://"),
        ("hooks.example/s3cret", "https://"),
        ("https:///s3cret", "host"),
        ("https://hooks.example:s3cret/", "port"),
        ("https://[s3cret/", "host"),
        ("https://hooks.example/s3cret\nHost: x", "control"),
        ("https://hooks.example/" + "s3cret" * 400, "longer"),
        ("https://mixed.example/s3cret", "not a public address"),
        ("https://missing.example/s3cret", "does not resolve"),
    ],
)
def test_a_refusal_names_the_cause_and_not_the_url(url, cause):
    def resolve(host):
        if host == "missing.example":
            raise socket.gaierror
        return ["93.184.216.34", "10.0.0.1"]

    with pytest.raises(Invalid, match=cause) as refusal:
        check_url(url, [], resolve)
    assert "s3cret" not in str(refusal.value)


def test_the_host_that_is_checked_is_the_one_that_would_be_called():
    asked = []
    check_url(" HTTPS://decoy.example@Bücher.example/a\n", [], lambda host: asked.append(host) or ["93.184.216.34"])
    assert asked == ["xn--bcher-kva.example"]
