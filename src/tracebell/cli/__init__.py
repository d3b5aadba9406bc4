"""The `tracebell` command."""
