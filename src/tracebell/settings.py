"""The operator's settings, read from environment variables that begin with `TRACEBELL_`."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, IPvAnyNetwork, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from tracebell.errors import Invalid

PREFIX = "TRACEBELL_"


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("must be an http:// or https:// address with no query")
    return url.rstrip("/")


WebAddress = Annotated[str, AfterValidator(_web_address)]
Seconds = Annotated[float, Field(ge=0, le=7 * 86_400)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data: Path = Path("tracebell-data")
    admin_token: SecretStr | None = None
    base_url: WebAddress = "http://127.0.0.1:4318"
    grpc_port: Annotated[int, Field(ge=0, le=65_535)] = 4317
    secret_key: SecretStr | None = None
    alert_allow_networks: list[IPvAnyNetwork] = []
    retry_delays: Annotated[list[Seconds], Field(min_length=4, max_length=4)] = [30, 300, 1800, 14400]

    def as_environment(self) -> dict[str, str]:
        """The variables from which another process reads these same settings."""
        values = self.model_dump(mode="json", exclude_none=True)
        values |= {name: value.get_secret_value() for name, value in self if isinstance(value, SecretStr)}
        return {PREFIX + name.upper(): v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}


def load_settings(**overrides: Any) -> Settings:
    """Raise `Invalid` with one line that names the variable, and never its value, which may be a secret."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise Invalid(f"{PREFIX}{str(first['loc'][0]).upper()}: {reason}") from None
    except SettingsError as error:
        name = next(name for name in Settings.model_fields if f'"{name}"' in str(error))
        raise Invalid(f"{PREFIX}{name.upper()}: not valid JSON ({error.__cause__})") from None
