"""MCP on standard input and output, answered by a running server's `/mcp`."""

import asyncio
from typing import Any

import httpx2
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from tracebell.cli.remote.client import UNPROXIED, bearer, checked_url
from tracebell.errors import TracebellError, Unauthenticated, Unavailable

_PROTOCOL = "2025-11-25"
"""Spoken to the server, whatever the client speaks. Being stateless, it takes each request alone."""
_GREETING_SECONDS = 15
_CALL_SECONDS = 60


def run_bridge(url: str, token: str) -> None:
    """Serve until the input ends. A wrong address or token raises at once, so the editor shows why."""
    authorization = bearer(token, "TRACEBELL_TOKEN (an API token)")
    server = checked_url(url)
    asyncio.run(_serve(server.copy_with(path=server.path.rstrip("/").removesuffix("/mcp") + "/mcp"), authorization))


async def _serve(endpoint: httpx2.URL, authorization: str) -> None:
    headers = {
        "Authorization": authorization,
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": _PROTOCOL,
    }
    async with httpx2.AsyncClient(headers=headers, mounts=UNPROXIED) as http:
        server = await _Remote(http, endpoint).as_server()
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


class _Remote:
    def __init__(self, http: httpx2.AsyncClient, endpoint: httpx2.URL) -> None:
        self._http = http
        self._endpoint = endpoint

    async def as_server(self) -> Server[Any]:
        hello = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": {"name": "bridge", "version": "1"}}
        greeting = types.InitializeResult.model_validate(await self._ask("initialize", hello, _GREETING_SECONDS))
        return Server(
            greeting.server_info.name,
            version=greeting.server_info.version,
            instructions=greeting.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def _list_tools(self, _context: object, _page: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult.model_validate(await self._ask("tools/list", {}))
        except TracebellError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    async def _call_tool(self, _context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await self._ask("tools/call", {"name": call.name, "arguments": call.arguments or {}})
        except TracebellError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult.model_validate(result)

    async def _ask(self, method: str, params: dict[str, Any], seconds: float = _CALL_SECONDS) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        try:
            reply = await self._http.post(self._endpoint, json=request, timeout=seconds)
        except httpx2.RequestError as error:
            reason = f"no answer in {seconds} s" if isinstance(error, httpx2.TimeoutException) else str(error)
            raise Unavailable(
                f"cannot reach {self._endpoint} ({reason}): check TRACEBELL_URL, and that the server is running"
            ) from None
        try:
            body = reply.json()
        except ValueError:
            body = None
        match reply.status_code, body:
            case 200, {"jsonrpc": "2.0", "result": result}:
                return result
            case 401, {"detail": reason}:
                raise Unauthenticated(f"the server refused TRACEBELL_TOKEN: {reason}")
            case (503, {"detail": reason}) | (_, {"error": {"message": reason}}):
                raise Unavailable(f"the server could not answer: {reason}")
        raise Unavailable(f"{self._endpoint} gave HTTP {reply.status_code} and no MCP reply: check TRACEBELL_URL")
