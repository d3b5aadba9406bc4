import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from support import otlp
from tracebell.capture.attributes import plain_map
from tracebell.capture.redaction import Redactor
from tracebell.model.project import ContentPolicy

FILL = "Zq7" * 12
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{FILL}+/\n{FILL}==\n-----END RSA PRIVATE KEY-----"
KEY_PREFIXES = "sk- sk-proj- sk-ant-api03- AIza ghp_ github_pat_ xoxb- sk_live_ hf_ rfk_proj_ tb_api_ tbs_"
SECRETS = [
    *((prefix + FILL, "[redacted key]") for prefix in KEY_PREFIXES.split()),
    ("AKIA" + "Z7" * 8, "[redacted key]"),
    (f"eyJ{FILL}.eyJ{FILL}.{FILL}", "[redacted key]"),
    (f"Bearer {FILL}", "Bearer [redacted token]"),
    ("Authorization: Basic Zm9vOmJhcg==", "Authorization: Basic [redacted token]"),
    (f"?token={FILL}&a=1", "?token=[redacted token]&a=1"),
    ("OPENAI_API_KEY=abc", "OPENAI_API_KEY=[redacted secret]"),
    ("password: hunter22", "password: [redacted secret]"),
    ('password="open sesame"', 'password="[redacted secret]"'),
    ('{"password": "open sesame"}', '{"password": "[redacted secret]"}'),
    ("{'client_secret': 'a b'}", "{'client_secret': '[redacted secret]'}"),
    ("postgres://app:hunter2@db/shop", "postgres://app:[redacted secret]@db/shop"),
    (PEM, "[redacted private key]"),
    ("nancy.o+x@mail.example.co.uk", "[redacted email]"),
    ("josé@example.com", "[redacted email]"),
    ("4111111111111111", "[redacted card]"),
    ("5555-5555-5555-4444", "[redacted card]"),
    ("3782 822463 10005", "[redacted card]"),
    ("2024 4111 1111 1111 1111 123", "2024 [redacted card] 123"),
]


def applied(part, policy=ContentPolicy.REDACTED):
    return type(part).FromString(Redactor(policy).apply(part, part.SerializeToString()))


def kept(attributes, policy=ContentPolicy.REDACTED):
    return plain_map(applied(otlp.request([], attributes).resource_spans[0].resource, policy).attributes)


def masked(text):
    return kept({"text": text})["text"]


@pytest.mark.parametrize(("secret", "mask"), SECRETS)
def test_a_secret_is_masked_in_text_and_in_json(secret, mask):
    for around in ("{}", "see {} now", "line\n{}\nline", "日本{} 語"):
        text, wanted = around.replace("{}", secret), around.replace("{}", mask)
        for _ in range(3):
            assert masked(text) == wanted
            text, wanted = json.dumps([text]), json.dumps([wanted])


@pytest.mark.parametrize(
    "text",
    [
        "1798229870000 1798229870000008 1798229870000000003 20261225201750",
        "0.4111111111111111 4111111111111111.5 4111111111111112 a4111111111111111f",
        "a risk-assessment-for-the-whole-team by the bearer of news",
        '{"token": "Hello", "max_tokens": 100, "password": null}',
        '["Your password:", "next"]',
        '"code\\n@pytest.fixture" left-pad@1.3.0',
    ],
)
def test_lookalikes_are_kept(text):
    assert masked(text) == text


def test_a_cut_private_key_is_masked():
    assert masked(PEM[:-40]) == masked(PEM[40:]) == "[redacted private key]"


def test_a_json_number_stays_a_number():
    assert masked('{"card": 4111111111111111, "password": 1234}') == '{"card": 0, "password": 0}'


PIECES = [*(secret for secret, _ in SECRETS), *"\"'\\\n :=,{}[]-.@né0", "password", "Bearer ", "token", PEM[:40]]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
LEAVES = TEXTS | st.sampled_from([4111111111111111, -4111111111111111, 7, 1.5, None])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(TEXTS, v) | v.map(json.dumps), max_leaves=5)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(VALUES, st.booleans())
@example({"token": -4111111111111111}, False)
@example(json.dumps("a@b.cdé@example.com"), False)
def test_json_stays_json(value, ascii_only):
    assert len(json.loads(masked(json.dumps([value], ensure_ascii=ascii_only)))) == 1


@pytest.mark.parametrize(
    ("attributes", "wanted"),
    [
        ({"http.request.header.x-api-key": ["abc"]}, {"http.request.header.x-api-key": "[redacted secret]"}),
        ({"vendor.token": FILL, "token": "Hi"}, {"vendor.token": "[redacted secret]", "token": "Hi"}),
        ({"number": 4111111111111111}, {"number": "[redacted card]"}),
        ({"has_password": True, "max_tokens": 5}, {"has_password": True, "max_tokens": 5}),
    ],
)
def test_keys_and_numbers_can_give_a_secret_away(attributes, wanted):
    assert kept(attributes) == wanted


EMAIL = "ann@example.com"
PAIRS = [{"key": "a", "value": {"string_value": EMAIL}}]


@pytest.mark.parametrize("policy", ContentPolicy)
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Span, {"name": EMAIL}),
        (Span, {"trace_state": EMAIL}),
        (Span, {"status": {"message": EMAIL}}),
        (Span, {"events": [{"name": EMAIL}, {"attributes": PAIRS}]}),
        (Span, {"links": [{"trace_state": EMAIL, "attributes": PAIRS}]}),
        (Span, {"attributes": [{"key": EMAIL, "value": {"int_value": 1}}]}),
        (Span, {"attributes": [{"key": "a", "value": {"bytes_value": b"\xff" + EMAIL.encode()}}]}),
        (Span, {"attributes": [{"value": {"array_value": {"values": [{"kvlist_value": {"values": PAIRS}}]}}}]}),
        (Resource, {"attributes": PAIRS, "entity_refs": [{"type": EMAIL}]}),
        (InstrumentationScope, {"name": EMAIL, "version": EMAIL, "attributes": PAIRS}),
    ],
)
def test_only_raw_keeps_a_secret_wherever_it_is(kind, fields, policy):
    assert (EMAIL.encode() in applied(kind(**fields), policy).SerializeToString()) == (policy == "raw")


def test_metadata_keeps_only_what_is_known_to_be_harmless():
    harmless = {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 5,
        "gen_ai.request.temperature": 0.5,
        "exception.type": "Timeout",
        "cached": True,
    }
    content = {"input.value": "hi", "gen_ai.tool.call.result": 42, "exception.message": "no", "new": "x", "v": [0.1]}
    assert kept(harmless | content, ContentPolicy.METADATA) == harmless


def test_masked_names_stay_apart():
    name = Redactor(ContentPolicy.REDACTED).name
    assert name("mail ann@example.com").startswith("mail [redacted email]#")
    assert name("mail ann@example.com") != name("mail bob@example.com")
    assert name("search") == "search"
    assert len(name("a@b.cd " * 36)) == 256
    assert Redactor(ContentPolicy.REDACTED, b"key").name(EMAIL) != name(EMAIL)
    assert Redactor(ContentPolicy.RAW).name(EMAIL) == EMAIL
