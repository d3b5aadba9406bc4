"""Failures as HTTP replies, each with the body `{"detail": message}`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from tracebell import errors

RETRY_AFTER_SECONDS = 1
_MOST_PROBLEMS_SHOWN = 5

_STATUSES: dict[type[errors.TracebellError], int] = {
    errors.Unreadable: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_SECONDS)}}


def install(app: FastAPI) -> None:
    app.exception_handler(errors.TracebellError)(_reply)
    app.exception_handler(RequestValidationError)(_reply_to_bad_request)


def status_of(error: errors.TracebellError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def headers_of(error: errors.TracebellError) -> Mapping[str, str]:
    return _HEADERS.get(status_of(error), {})


async def _reply(_request: Request, error: errors.TracebellError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_of(error), headers_of(error))


async def _reply_to_bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
    problems = error.errors()
    for problem in problems:
        if problem["loc"][0] == "path":
            return await _reply(request, errors.NotFound(f"no such {problem['loc'][1].removesuffix('_id')}"))
    return await _reply(request, errors.Invalid("; ".join(map(_describe, problems[:_MOST_PROBLEMS_SHOWN]))))


def _describe(problem: Mapping[str, Any]) -> str:
    """Never repeats a value, which may be a secret URL."""
    source, *path = problem["loc"]
    if problem["type"] == "json_invalid":
        return "the body is not valid JSON"
    if source == "body" and not path:
        return "the body must be a JSON object, sent with Content-Type: application/json"
    names = [part[:64] for part in path if isinstance(part, str) and part.isidentifier()]
    return f"{'.'.join(names) or source}: {problem['msg'].removeprefix('Value error, ')}"
