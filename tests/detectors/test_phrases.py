import pytest

from tracebell.detectors.phrases import counted, in_dollars


def test_only_one_is_singular():
    assert [counted(count, "span") for count in (0, 1, 1200)] == ["0 spans", "1 span", "1,200 spans"]


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "$0.00"), (0.000049, "<$0.0001"), (0.00005, "$0.0001"), (0.0999, "$0.0999"), (1234.5, "$1,234.50")],
)
def test_a_small_cost_never_reads_as_nothing(amount, text):
    assert in_dollars(amount) == text
