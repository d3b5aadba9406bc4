"""A project: one agent or one client, with its own keys, incidents and channels."""

from enum import StrEnum

from msgspec import Struct

DEFAULT_RETENTION_DAYS = 30
MIN_RETENTION_DAYS = 9  # the longest baseline reaches back over eight days


class ContentPolicy(StrEnum):
    """What is kept of prompts, replies, arguments, results and error text."""

    METADATA = "metadata"
    REDACTED = "redacted"
    RAW = "raw"


class OwnPrice(Struct, frozen=True):
    """A project's own price for a model, in nanodollars for a million tokens."""

    prompt: int
    completion: int
    cache_read: int | None = None
    """Like `cache_write`, the prompt rate if it is not given."""
    cache_write: int | None = None


class Project(Struct, frozen=True, kw_only=True):
    id: int
    workspace_id: int
    name: str
    retention_days: int
    created_at: int
    content_policy: ContentPolicy = ContentPolicy.REDACTED
    daily_budget: int | None = None
    repriced_at: int = 0
    """When its own prices last changed."""
