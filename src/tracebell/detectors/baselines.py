"""What is usual for a project, as of the start of a trace."""

from tracebell.clock import DAY, HOUR, floor
from tracebell.model.distribution import Distribution
from tracebell.model.history import History, Metric

BASELINE_LENGTH = 7 * DAY
MIN_SAMPLES = 20
FALLBACK_SAMPLES = 1_000

BaselineKey = tuple[Metric, str | None, int]
BaselineCache = dict[BaselineKey, int]


def weekly_p95(history: History, metric: Metric, model: str | None, hour: int) -> int | None:
    """Of the 7 days before `hour`, or `None` if they hold too few samples."""
    return _trusted_p95(history.distribution(metric, model, hour - BASELINE_LENGTH, hour))


def _trusted_p95(samples: Distribution) -> int | None:
    return samples.p95() if samples.count >= MIN_SAMPLES else None


class TrailingBaselines:
    """Serves one batch of traces. `cache` may outlive the batch, and must belong to the same project as `history`."""

    def __init__(self, history: History, cache: BaselineCache | None = None) -> None:
        self._history = history
        self._cache = {} if cache is None else cache
        # Kept out of the cache, because the next batch may bring the missing samples.
        self._thin_weeks: set[BaselineKey] = set()

    def trailing_p95(self, metric: Metric, model: str | None, trace_start: int) -> int | None:
        hour = floor(trace_start, HOUR)
        key = metric, model, hour
        if key in self._cache:
            return self._cache[key]
        if key not in self._thin_weeks:
            if (p95 := weekly_p95(self._history, metric, model, hour)) is not None:
                self._cache[key] = p95
                return p95
            self._thin_weeks.add(key)
        latest = self._history.latest(metric, model, hour - BASELINE_LENGTH, trace_start, FALLBACK_SAMPLES)
        return _trusted_p95(Distribution.of(latest))
