"""Exact percentiles over value counts, without merging or expanding them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct


class ValueCounts(Struct, frozen=True, array_like=True):
    """Distinct values in rising order, each with the number of samples up to and including it."""

    values: Sequence[int]
    running_counts: Sequence[int]

    @classmethod
    def of(cls, counts: Iterable[tuple[int, int]]) -> "ValueCounts":
        ordered = sorted(counts)
        return cls([value for value, _ in ordered], list(accumulate(count for _, count in ordered)))

    @property
    def total(self) -> int:
        return self.running_counts[-1] if self.values else 0

    def expanded(self) -> list[int]:
        bounds = pairwise([0, *self.running_counts])
        return [
            value for value, (before, through) in zip(self.values, bounds, strict=True) for _ in range(through - before)
        ]

    def count_up_to(self, value: int) -> int:
        position = bisect_right(self.values, value)
        return self.running_counts[position - 1] if position else 0


class Distribution:
    def __init__(self, parts: Iterable[ValueCounts]) -> None:
        self._parts = [part for part in parts if part.values]
        self.count = sum(part.total for part in self._parts)

    @classmethod
    def of(cls, samples: Iterable[int]) -> "Distribution":
        return cls([ValueCounts.of(Counter(samples).items())])

    @classmethod
    def joined(cls, distributions: Iterable["Distribution"]) -> "Distribution":
        return cls(part for each in distributions for part in each._parts)

    def p95(self) -> int | None:
        """The nearest-rank value: the ⌈0.95 n⌉-th smallest."""
        if not self.count:
            return None
        rank = -(-95 * self.count // 100)
        candidates = range(max(part.values[-1] for part in self._parts) + 1)
        return bisect_left(candidates, rank, key=lambda value: sum(part.count_up_to(value) for part in self._parts))
