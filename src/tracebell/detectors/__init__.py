"""Pure functions from the facts of a trace, or a project's recent past, to firings."""
