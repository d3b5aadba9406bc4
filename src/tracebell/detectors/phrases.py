"""Counts and costs as people read them: in evidence, on a page and on a terminal."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_dollars(amount: float) -> str:
    """A small cost never reads as nothing."""
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
