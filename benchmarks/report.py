"""Figures, printed as they come, each against its target."""

import os
import platform
import sqlite3

missed: list[str] = []


def heading(title: str) -> None:
    print(f"\n{title}", flush=True)


def machine() -> None:
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{os.cpu_count()} cores, {platform.machine()}, {versions}")


def figure(name: str, value: str, target: str = "", *, holds: bool = True) -> None:
    verdict = f"{'meets' if holds else 'MISSES'} {target}" if target else ""
    print(f"  {name:<44}{value:<42}{verdict}".rstrip(), flush=True)
    if not holds:
        missed.append(name)
