"""Commands against a running server. They call its REST API, and have no rules of their own."""
