"""The page on detectors gives every detector, with the numbers that its code has."""

import inspect
import re
import sys

import pytest

from support import manual
from tracebell.clock import DAY, HOUR, MINUTE
from tracebell.detectors import baselines, registry
from tracebell.model.money import DOLLAR

PAGE = "docs/detectors.md"
DETECTORS = (*registry.TRACE_DETECTORS, *registry.WINDOW_DETECTORS)
MODULES = {f"`{each.name}`": sys.modules[each.detect.__module__] for each in DETECTORS} | {"Baselines": baselines}


def last(length):
    if length == HOUR:
        return "in the last hour"
    return f"in the last {length / HOUR:g} hours" if length > HOUR else f"in the last {length / MINUTE:g} minutes"


def cycle(lengths):
    return f"cycle of {min(lengths)} to {max(lengths)} "


def above_dollars(cost):
    return f"above ${cost / DOLLAR:.2f} "


TIMES = "at least {}\N{MULTIPLICATION SIGN} "
# How each section words each of its module's constants: a format, or a function of the value.
WORDING = {
    "`retry_storm`": {"MIN_CALLS": "at least {} consecutive steps", "WINDOW_SECONDS": "at most {} s apart"},
    "`agent_loop`": {"CYCLE_LENGTHS": cycle, "MIN_REPEATS": "at least {} times"},
    "`token_explosion`": {"FLOOR_TOKENS": "above {:,} and", "FACTOR": TIMES},
    "`cost_spike`": {
        "FACTOR": TIMES,
        "TRACE_FLOOR": lambda cost: f"a trace's cost is {above_dollars(cost)}",
        "DAILY_FLOOR": lambda cost: f"that day's cost is {above_dollars(cost)}",
        "BASELINE_DAYS": "median of the {} days",
        "MIN_DAYS": "at least {} days",
    },
    "`tool_error_rate`": {"WINDOW": last, "MIN_CALLS": "at least {} calls", "TOLERATED_PERCENT": "more than {}%"},
    "`latency_regression`": {
        "WINDOW": last,
        "MIN_CALLS": "at least {} exactly timed calls",
        "FLOOR_MS": "above {:,} ms",
        "PERCENT_OF_BASELINE": lambda percent: TIMES.format(percent / 100),
    },
    "`tool_loop`": {"CYCLE_LENGTHS": cycle, "MIN_REPEATS": "at least {} times"},
    "`tool_failure_streak`": {"MIN_CALLS": "at least {} consecutive tool calls"},
    "`provider_error`": {"MIN_CALLS": "at least {} consecutive steps"},
    "`provider_error_rate`": {
        "WINDOW": last,
        "MIN_CALLS": "at least {} LLM calls",
        "TOLERATED_PERCENT": "more than {}%",
    },
    "`silence`": {"WINDOW": last, "BASELINE_DAYS": "each of the {} days", "MIN_TRACES": "at least {} did"},
    "Baselines": {
        "BASELINE_LENGTH": lambda length: f"The {length / DAY:g} days before",
        "MIN_SAMPLES": "at least {} samples",
        "FALLBACK_SAMPLES": "latest {:,} samples",
    },
}


def parameters(module):
    """The public numbers that the module itself sets."""
    names = re.findall(r"^([A-Z][A-Z_]*)(?:: .+)? = ", inspect.getsource(module), re.M)
    return {name: value for name in names if isinstance(value := getattr(module, name), int | float | tuple)}


def overview():
    """The rows of the first table, each with its detector's name."""
    introduction = manual.prose(PAGE).partition("\n## ")[0]
    return [(manual.code_spans(first)[0], *others) for first, *others in manual.rows(introduction, "Detector")]


def test_the_sections_are_those_of_the_detectors():
    assert sorted(re.findall(r"^## `(\w+)`$", manual.prose(PAGE), re.M)) == sorted(registry.NAMES)


def test_the_overview_gives_each_unit_and_severity():
    assert {(name, unit, severity) for name, _, severity, _, unit in overview()} == {
        (each.name, each.unit, severity.lower())
        for each in DETECTORS
        for severity in re.findall(r"Severity\.(\w+)", inspect.getsource(MODULES[f"`{each.name}`"]))
    }


def test_the_overview_tells_traces_from_windows():
    judged = [(name, subject) for name, subjects, *_ in overview() for subject in subjects.split("; ")]
    assert {name for name, subject in judged if subject == "a trace"} == {d.name for d in registry.TRACE_DETECTORS}
    assert {name for name, subject in judged if subject != "a trace"} == {d.name for d in registry.WINDOW_DETECTORS}


@pytest.mark.parametrize("heading", MODULES)
def test_a_rule_states_every_parameter(heading):
    values, wording = parameters(MODULES[heading]), WORDING.get(heading, {})
    assert set(values) == set(wording)
    phrases = [getattr(words, "format", words)(values[name]) for name, words in wording.items()]
    rule = " ".join(manual.section(PAGE, heading).split())
    assert [phrase for phrase in phrases if phrase not in rule] == []


def test_the_coverage_page_says_what_each_detector_needs():
    rows = manual.rows(manual.prose("docs/coverage.md"), "Detector")
    assert sorted(row[0].strip("`") for row in rows) == sorted(registry.NAMES)
