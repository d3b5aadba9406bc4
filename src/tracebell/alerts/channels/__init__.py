"""The kinds of channel. CONTRIBUTING.md says how to add one."""

from tracebell.alerts.channels import email, pagerduty, slack, webhook
from tracebell.alerts.channels.base import Kind
from tracebell.errors import Invalid
from tracebell.settings import Settings

KINDS: dict[str, Kind] = {
    "email": email,
    "slack": slack,
    "webhook": webhook,
    "pagerduty": pagerduty,
}


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise Invalid(f"a channel's kind must be one of: {', '.join(KINDS)}")
    return KINDS[name]


def check_destination(kind: str, destination: str, settings: Settings) -> None:
    """Raise `Invalid` for a destination that must not be saved. It waits for DNS: call it outside any transaction."""
    kind_named(kind).check(destination, settings)
