"""orch's own session with a server, through the official SDK, which runs on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import httpcore2
import httpx2
from mcp import Client
from mcp.client import Transport as Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from orchestrator.plugin import Ending

from .messages import Message, ending_of, is_request
from .pipe import Pipe

T = TypeVar("T")

# The SDK logs failures that reach us as exceptions too. With no handler, Python would print each with its traceback.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


@asynccontextmanager
async def over_pipe(pipe: Pipe) -> AsyncIterator[Any]:
    """Give the SDK a transport to a server that speaks over stdio."""
    answers, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](8)
    outgoing, requests = anyio.create_memory_object_stream[SessionMessage](8)

    async def carry() -> None:
        with answers, suppress(ConnectionError, ValueError, anyio.BrokenResourceError):
            async for sent in requests:
                message: Message = sent.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
                if is_request(message):
                    reply = await anyio.to_thread.run_sync(pipe.ask, message, abandon_on_cancel=True)
                    await answers.send(SessionMessage(jsonrpc_message_adapter.validate_python(reply, by_name=False)))
                else:
                    pipe.send(message)

    with incoming, outgoing, requests:
        async with anyio.create_task_group() as group:
            group.start_soon(carry)
            yield incoming, outgoing
            group.cancel_scope.cancel()


class _Stream(httpcore2.AsyncNetworkStream):
    """A socket from the sandbox. The SDK needs an asynchronous client, so it cannot use the one in `net`."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await asyncio.get_running_loop().sock_recv(self._connection, max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await asyncio.get_running_loop().sock_sendall(self._connection, buffer)

    async def aclose(self) -> None:
        self._connection.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_stream():
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class _IntoSandbox(httpx2.AsyncBaseTransport):
    """Whatever a URL names, a redirect's included, the request goes to the server's port in the sandbox."""

    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        self._connect = connect

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = httpcore2.URL(scheme=b"http", host=b"127.0.0.1", target=request.url.raw_path)
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"connection"]
        headers.append((b"Connection", b"close"))
        connection = httpcore2.AsyncHTTP11Connection(url.origin, _Stream(self._connect()))
        sent = httpcore2.Request(request.method, url, headers=headers, content=await request.aread())
        response = await connection.handle_async_request(sent)
        if response.status >= 500 and request.method == "POST":  # the SDK would pass it off as an MCP error
            await response.aclose()
            raise ConnectionError(f"HTTP {response.status}")
        return httpx2.Response(response.status, headers=response.headers, stream=_Body(response))


@asynccontextmanager
async def over_http(connect: Callable[[], socket.socket], url: str, headers: Mapping[str, str]) -> AsyncIterator[Any]:
    """Give the SDK a transport to a server that speaks streamable HTTP."""
    client = httpx2.AsyncClient(
        transport=_IntoSandbox(connect), headers=httpx2.Headers(headers, "utf-8"), trust_env=False, timeout=None
    )
    async with client, streamable_http_client(url, http_client=client, terminate_on_close=False) as streams:
        yield streams


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


class Session:
    """A blocking front for the SDK's client.

    Its methods raise `TimeoutError`, or `ConnectionError` if the server has gone or makes no sense.
    """

    def __init__(self, transport: Transport) -> None:
        self._loop = asyncio.new_event_loop()
        self._ready: Future[Client] = Future()
        self._failure = ""
        self._ended: Future[None] = Future()
        self._task = self._loop.create_task(self._keep_open(transport))
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))
        self._ended.set_result(None)

    async def _keep_open(self, transport: Transport) -> None:
        try:
            # Early 1.x servers die of the probe with which the newer handshake opens.
            async with Client(transport, mode="legacy", cache=None, validate_tool_results=False) as client:
                self._ready.set_result(client)
                await anyio.sleep_forever()
        except Exception as error:
            self._failure = _cause(error)
            if not self._ready.done():
                self._ready.set_exception(ConnectionError(self._failure))

    def _wait(self, work: Callable[[Client], Coroutine[Any, Any, T]], seconds: float) -> T:
        coroutine = work(self._ready.result(seconds))
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(seconds)
        except TimeoutError:
            raise
        except Exception as error:
            if self._loop.is_closed():
                coroutine.close()
            wait([self._ended], 0.2)  # the transport's own error says more than that the session has closed
            raise ConnectionError(self._failure or _cause(error)) from None

    def wait_until_open(self, seconds: float) -> None:
        self._ready.result(seconds)

    def tools(self, seconds: float) -> dict[str, Any]:
        """Return the `input` and `output` schema of each tool, by its name."""

        async def every_page(client: Client) -> dict[str, Any]:
            found: dict[str, Any] = {}
            cursors: list[str | None] = [None]
            while True:
                page = await client.list_tools(cursor=cursors[-1])
                for tool in page.tools:
                    found[tool.name] = {"input": tool.input_schema, "output": tool.output_schema}
                if not page.next_cursor or page.next_cursor in cursors:
                    return found
                cursors.append(page.next_cursor)

        return self._wait(every_page, seconds)

    def call(self, tool: str, args: dict[str, Any], seconds: float) -> Ending:
        async def make_call(client: Client) -> Ending:
            try:
                result = await client.call_tool(tool, args)
            except ConnectionClosedError:
                raise
            except MCPError as error:
                return ending_of({"error": {"message": error.message}})
            return ending_of({"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True)})

        return self._wait(make_call, seconds)

    def close(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._task.cancel)
