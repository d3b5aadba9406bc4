"""An occurrence's observed value beside its threshold and baseline, on one scale."""

from typing import NamedTuple

from tracebell.detectors.base import Unit
from tracebell.detectors.phrases import counted
from tracebell.model.firing import Numbers
from tracebell.web.pages.templating import dollars, duration, number


class Measure(NamedTuple):
    text: str
    share: float
    """Of the largest measure, in percent."""


def measures(numbers: Numbers, unit: Unit) -> dict[str, Measure]:
    values = {name: numbers[name] for name in ("observed", "threshold", "baseline") if name in numbers}
    largest = max(values.values(), default=0) or 1
    return {name: Measure(_written(value, unit), round(100 * value / largest, 2)) for name, value in values.items()}


def _written(value: float, unit: Unit) -> str:
    match unit:
        case "dollars":
            return dollars(value)
        case "ms":
            return duration(value)
        case "percent":
            return f"{number(value)}%"
        case _:
            return counted(round(value), unit.removesuffix("s"))
