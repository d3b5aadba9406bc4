import pytest

from tracebell.errors import Invalid
from tracebell.service.channels import ChannelChange

FIELDS = {"email": "address", "slack": "url", "webhook": "url", "pagerduty": "routing_key"}


@pytest.mark.parametrize(("kind", "field"), FIELDS.items())
def test_a_kind_takes_only_its_own_field(kind, field):
    assert ChannelChange(**{field: " there "}).destination(kind) == "there"
    for other in set(FIELDS.values()) - {field}:
        with pytest.raises(Invalid, match=f"takes {field}, not {other}"):
            ChannelChange(**{other: "there"}).destination(kind)
