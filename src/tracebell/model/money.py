"""Money is a whole number of nanodollars, so that sums never drift."""

from decimal import ROUND_HALF_UP, Decimal

DOLLAR = 10**9
CENT = DOLLAR // 100


def from_dollars(dollars: Decimal | float | str) -> int:
    return int((Decimal(str(dollars)) * DOLLAR).to_integral_value(ROUND_HALF_UP))


def to_dollars(cost: int | None) -> float | None:
    return None if cost is None else cost / DOLLAR
