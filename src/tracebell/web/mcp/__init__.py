"""MCP over Streamable HTTP. Only `protocol` imports the `mcp` package."""
