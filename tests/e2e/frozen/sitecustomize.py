"""Loaded by servers that must judge their windows at the same instant. It stops the clock."""

import os
import time

time.time_ns = lambda: int(os.environ["FROZEN_AT"])
