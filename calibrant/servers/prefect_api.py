"""Prefect's server on a given port, which starts sooner than with its own command."""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any

import uvicorn

from calibrant.servers.processes import HOST

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)


@dataclass(frozen=True)
class RetryingWhileLocked:
    """An ASGI app that repeats a request that found SQLite locked, and so changed nothing.

    Prefect answers such a request with 503. Its Python client then tries again, but not its UI.
    """

    app: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        for pause in _PAUSES:
            if await self._answered(dict(scope), _replaying(request, receive), send):
                return None
            await asyncio.sleep(pause)
        return await self.app(scope, _replaying(request, receive), send)

    async def _answered(self, scope: Message, receive: Receive, send: Send) -> bool:
        locked = False

        async def send_unless_locked(message: Message) -> None:
            nonlocal locked
            if not (locked := locked or message.get("status") == 503):
                await send(message)

        try:
            await self.app(scope, receive, send_unless_locked)
        except Exception:  # The app raises the database's error after it has answered.
            if not locked:
                raise
        return not locked


def _replaying(messages: list[Message], receive: Receive) -> Receive:
    unread = iter(messages)

    async def replay() -> Message:
        return next(unread, None) or await receive()

    return replay


def serve(port: int) -> None:
    """Serve Prefect's API, and its UI unless the settings say otherwise."""
    gc.set_threshold(100_000)  # Before the imports, which it speeds up.
    from prefect.server.api.server import create_app

    uvicorn.run(RetryingWhileLocked(create_app()), host=HOST, port=port, access_log=False)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
