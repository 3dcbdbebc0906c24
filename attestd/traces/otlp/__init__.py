"""OpenTelemetry spans, as OTLP/JSON, into traces."""
