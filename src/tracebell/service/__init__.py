"""The use cases. Every interface calls these, and has no rules of its own."""
