"""From the bytes that an exporter sends to assembled, priced traces. No I/O."""
