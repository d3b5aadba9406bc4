"""HTTP: OTLP ingest, the REST API, MCP, the dashboard, health and metrics."""
