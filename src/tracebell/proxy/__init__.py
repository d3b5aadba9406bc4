"""The proxy: relays calls to model providers unchanged, and records them as spans."""
