from support.dashboard import address_of
from support.otlp import llm, run, runs, tool
from tracebell.clock import MINUTE
from tracebell.service import projects
from tracebell.service.auth import ADMIN


def archive(pipeline):
    projects.archive(pipeline.installation, ADMIN, pipeline.project.id)


def restore(pipeline):
    projects.restore(pipeline.installation, ADMIN, pipeline.project.id)


def cut_off(pipeline):
    pipeline.clock.advance(MINUTE)
    pipeline.sweep(run(pipeline.clock() - MINUTE, llm(finish="length")))


def test_a_queued_opening_is_cancelled_and_announced_by_the_first_firing_after_a_restore(pipeline):
    cut_off(pipeline)
    archive(pipeline)
    restore(pipeline)
    assert pipeline.alerts() == []
    cut_off(pipeline)
    assert pipeline.alerts() == ["returned"]


def test_window_detectors_wait_for_the_restore(pipeline, clock):
    pipeline.send(runs(12, clock() - 2 * MINUTE, tool(failed=True)))
    archive(pipeline)
    clock.advance(MINUTE)
    pipeline.work()
    assert pipeline.incidents() == {}
    restore(pipeline)
    pipeline.work()
    assert list(pipeline.incidents()) == ["tool_error_rate/tool:search_orders"]


def test_the_settings_page_archives_and_restores(pipeline, owner):
    page = f"{address_of(pipeline.project)}/settings"
    assert "Restore project" in owner.submit(f"{page}/archive", page=page).text
    assert "Archive project" in owner.submit(f"{page}/restore", page=page).text
