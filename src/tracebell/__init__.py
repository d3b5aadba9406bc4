"""Self-hosted failure detection for AI agents in production."""
