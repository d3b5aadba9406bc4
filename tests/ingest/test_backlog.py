import pytest

from support import otlp
from support.pipeline import Pipeline
from tracebell.errors import Unavailable
from tracebell.ingest import backlog


def test_only_the_project_whose_sweep_is_behind_is_held_back(installation, pipeline, clock, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_UNSWEPT_TRACES", 2)
    other, gate = Pipeline(installation, "other"), backlog.Backlog(installation.database, clock)
    other.send(otlp.runs(2, clock()))
    pipeline.send(otlp.runs(3, clock()))
    gate.check(other.project.id)
    with pytest.raises(Unavailable, match="the sweep is behind"):
        gate.check(pipeline.project.id)
    pipeline.sweep()
    clock.advance(backlog.LOOK_EVERY)
    gate.check(pipeline.project.id)
