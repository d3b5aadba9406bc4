import pytest

from tracebell.accounts import attempts


@pytest.mark.parametrize(
    ("address", "same", "other"),
    [("192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2", "2001:db8:0:1::1")],
)
def test_one_network_cannot_try_many_accounts(database, address, same, other):
    with database.write() as connection:
        for number in range(30):
            attempts.count(connection, f"{number}@example.com", address, 0)
        with pytest.raises(attempts.TooManyAttempts):
            attempts.count(connection, "next@example.com", same, 0)
        attempts.count(connection, "next@example.com", other, 0)


def test_many_networks_cannot_try_one_account(database):
    with database.write() as connection:
        for number in range(10):
            attempts.count(connection, "one@example.com", f"192.0.2.{number}", 0)
        with pytest.raises(attempts.TooManyAttempts):
            attempts.count(connection, " ONE@example.com", "192.0.2.99", attempts.WINDOW - 1)
        attempts.count(connection, "one@example.com", "192.0.2.99", attempts.WINDOW)
