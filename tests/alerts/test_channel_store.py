import pytest

from tracebell.alerts import channel_store, outbox
from tracebell.errors import Invalid, NotFound
from tracebell.model.firing import Severity


@pytest.mark.backends("sqlite")
def test_secrets_are_neither_shown_nor_stored_in_the_clear(world, data_folder):
    channel = world.add_channel("https://me:s3cret@hooks.example:8443/s3cret?key=s3cret#s3cret")
    assert channel.masked_destination == "https://hooks.example:8443/…"
    stored = b"".join(file.read_bytes() for file in data_folder.iterdir())
    assert b"hooks.example" in stored
    assert b"s3cret" not in stored
    assert world.secret.encode() not in stored


def test_a_change_touches_only_what_it_names(world, vault):
    channel = world.add_channel()
    assert world.call(channel_store.change, vault, channel.id) == channel
    changed = world.call(channel_store.change, vault, channel.id, min_severity=Severity.CRITICAL)
    assert (changed.name, changed.min_severity, changed.signed) == ("on call", Severity.CRITICAL, True)


def test_only_a_new_destination_forgets_the_last_success(world, vault):
    channel = world.add_channel()
    world.call(channel_store.record_success, channel.id, 7)
    assert world.call(channel_store.change, vault, channel.id, name="renamed").last_success_at == 7
    moved = world.call(channel_store.change, vault, channel.id, destination="https://other.example/hook")
    assert moved.last_success_at is None


@pytest.mark.parametrize("changes", [{"name": " "}, {"name": "a\nb"}, {"kind": "pigeon"}])
def test_a_bad_name_or_kind_is_refused(world, changes):
    with pytest.raises(Invalid, match=next(iter(changes))):
        world.add_channel(**changes)


def test_deleting_a_channel_drops_its_queue(world):
    channel = world.add_channel()
    world.queue()
    world.call(channel_store.delete, channel.id)
    assert world.call(outbox.depth)["pending"] == 0
    with pytest.raises(NotFound):
        world.call(channel_store.delete, channel.id)
