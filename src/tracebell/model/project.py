"""A project: one agent or one client, with its own keys, incidents and channels."""

from msgspec import Struct

DEFAULT_RETENTION_DAYS = 30
MIN_RETENTION_DAYS = 9  # the longest baseline reaches back over eight days


class Project(Struct, frozen=True, kw_only=True):
    id: int
    workspace_id: int
    name: str
    retention_days: int
    created_at: int
