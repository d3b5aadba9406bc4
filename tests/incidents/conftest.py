import pytest

from support.otlp import llm, run
from tracebell.clock import SECOND


@pytest.fixture
def truncate(pipeline, clock):
    """After `wait`, sweep a run that was cut off `ago`, and give its incident."""

    def truncate(wait=SECOND, ago=0):
        clock.advance(wait)
        pipeline.sweep(run(clock() - ago - SECOND, llm(finish="length")))
        return pipeline.incidents()["truncation/gpt-4o"]

    return truncate
