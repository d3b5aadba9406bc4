"""The form in which a span leaves the process."""

import json
import re
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

OWN_SCOPE = "tracebell_sdk"

_LONGEST_TEXT = 128_000
# An allow-list, so that content under a name that an instrumentation adds later stays in.
_METADATA = re.compile(
    r"""
    openinference\.span\.kind | (session|user)\.id | exception\.type | embedding\.model_name
    | llm\.(system | provider | ((request|response)\.)?model_name | finish_reason | token_count\..+)
    """,
    re.VERBOSE,
)
_TOKEN_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_HTTP_STATUS = re.compile(r"[\w.]+: (?:Error code: )?([45]\d\d)\b")


def outgoing(span: ReadableSpan, capture_content: bool) -> ReadableSpan:
    attributes: dict[str, Any] = dict(span.attributes or {})
    events, description = span.events, span.status.description
    is_own = span.instrumentation_scope is not None and span.instrumentation_scope.name == OWN_SCOPE
    if not capture_content and not is_own:  # our own spans never took any
        attributes = _metadata(attributes) | _facts_within_content(attributes, description or "")
        events = [Event(e.name, _metadata(e.attributes or {}), e.timestamp) for e in events if e.name == "exception"]
        description = None
    return ReadableSpan(
        name=_sendable(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=_all_sendable(attributes),
        events=[Event(event.name, _all_sendable(event.attributes or {}), event.timestamp) for event in events],
        kind=span.kind,
        status=Status(span.status.status_code, description and _sendable(description)),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _sendable(text: str) -> str:
    """One lone surrogate would fail the whole batch."""
    return text[:_LONGEST_TEXT].encode(errors="replace").decode()


def _all_sendable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _sendable(value) if isinstance(value, str) else value for key, value in attributes.items()}


def _metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if _METADATA.fullmatch(key)}


def _facts_within_content(attributes: Mapping[str, Any], error: str) -> dict[str, Any]:
    """What detectors need, and the instrumentations record only inside the request, the reply or the error's text."""
    request, reply = _members(attributes.get("llm.invocation_parameters")), _members(attributes.get("output.value"))
    candidate = _members(next(iter(reply.get("candidates") or ()), None))
    status = _HTTP_STATUS.match(error)
    facts = {
        "gen_ai.request.model": request.get("model"),
        "gen_ai.request.max_tokens": next(filter(None, map(request.get, _TOKEN_CAPS)), None),
        "http.response.status_code": status and int(status[1]),
    }
    if reply.keys() & {"usage", "usage_metadata"}:  # the provider's envelope, not JSON that the model wrote
        facts["gen_ai.response.id"] = reply.get("id") or reply.get("response_id")
        facts["gen_ai.response.finish_reasons"] = (
            _members(reply.get("incomplete_details")).get("reason")
            or reply.get("stop_reason")
            or candidate.get("finish_reason")
        )
    return {key: value for key, value in facts.items() if isinstance(value, str | int)}


def _members(value: object) -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
