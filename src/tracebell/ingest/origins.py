"""A request's resources and scopes. An exporter sends the same few with every request, so small ones are read once."""

from functools import lru_cache
from typing import NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from tracebell.facts.labels import read_labels
from tracebell.ingest.tagging import read_tags
from tracebell.model.project import ContentPolicy
from tracebell.model.span import NO_LABELS, Labels
from tracebell.model.tags import Tags
from tracebell.otlp.attributes import Attributes, as_name
from tracebell.otlp.limits import nests_too_deeply, with_long_values_cut
from tracebell.otlp.protobuf_codec import ORIGIN, encode_field
from tracebell.pieces import Pieces, at_once
from tracebell.privacy.redaction import Redactor

LARGEST_REMEMBERED = 4 * 2**10


class Rules(NamedTuple):
    """How one project's requests are read."""

    policy: ContentPolicy
    digest_key: bytes
    tag_keys: tuple[str, ...]


class Origin(NamedTuple):
    field: bytes
    """As it is stored."""
    scope_name: str | None = None
    labels: Labels = NO_LABELS
    tags: Tags = ()


def read_origin(part: Resource | InstrumentationScope, rules: Rules) -> Pieces[Origin | None]:
    """`None` if it nests too deeply."""
    yield
    if len(encoded := part.SerializeToString()) <= LARGEST_REMEMBERED:
        return _remembered(isinstance(part, Resource), encoded, rules)
    return (yield from _read(part, encoded, rules))


@lru_cache(maxsize=512)
def _remembered(is_resource: bool, encoded: bytes, rules: Rules) -> Origin | None:
    part = Resource.FromString(encoded) if is_resource else InstrumentationScope.FromString(encoded)
    return at_once(_read(part, encoded, rules))


def _read(part: Resource | InstrumentationScope, encoded: bytes, rules: Rules) -> Pieces[Origin | None]:
    if nests_too_deeply(part, encoded):
        return None
    redactor, scope_name, labels, tags = Redactor(rules.policy, rules.digest_key), None, NO_LABELS, Tags()
    if isinstance(part, Resource):  # before redaction changes it
        labels = read_labels(Attributes(part.attributes), redactor.name)
        tags = read_tags(part.attributes, rules.tag_keys, redactor)
    else:
        scope_name = as_name(redactor.name(part.name))
    kept = yield from redactor.apply(part, encoded)
    return Origin(encode_field(ORIGIN, with_long_values_cut(part, kept)), scope_name, labels, tags)
