"""Untrusted text on a terminal."""


def printable(text: str) -> str:
    """Control characters, which could move the cursor or recolour the screen, become visible escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
