"""Alerts: queued with the change that caused them, then sent to each channel at least once."""
