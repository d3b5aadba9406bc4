"""HTTP: OTLP ingest, the REST API, health and metrics."""
