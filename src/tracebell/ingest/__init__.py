"""From a request to durably stored spans."""
