from itertools import product

import pytest

from support import otlp
from tracebell.ingest import origins
from tracebell.ingest.reading import read_request
from tracebell.model.project import ContentPolicy

RESOURCE = {"service.name": "ann@example.com", "client.id": "acme", "note": "the parcel never came"}


@pytest.mark.parametrize("scope", ["tests", "made by bob@example.com"])
def test_a_resource_that_was_read_for_one_project_is_read_anew_under_anothers_rules(clock, monkeypatch, scope):
    spans = otlp.run(clock(), otlp.llm())

    def read_under_all_rules():
        return [
            read_request(otlp.request(spans, RESOURCE, scope), 1, policy=policy, digest_key=key, tag_keys=tags).blocks
            for policy, key, tags in product(ContentPolicy, [b"one", b"other"], [(), ("client.id",)])
        ]

    first, again = read_under_all_rules(), read_under_all_rules()
    monkeypatch.setattr(origins, "LARGEST_REMEMBERED", -1)
    assert first == again == read_under_all_rules()
    assert len({(block.spans[0].labels.service, block.spans[0].tags) for [block] in first}) == 6
