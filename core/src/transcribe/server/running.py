"""Listens, and shuts down without dropping what was accepted."""

import asyncio
import socket
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from transcribe.errors import OptionError, TranscribeError
from transcribe.model import Model
from transcribe.server.access import is_loopback
from transcribe.server.app import make_app
from transcribe.server.service import Service
from transcribe.server.settings import Settings

MESSAGE_BYTES = 1 << 20


def bind(settings: Settings) -> socket.socket:
    """Before a model is loaded, so that a wrong address fails at once."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        if not settings.api_key and not is_loopback(str(address[0])):
            raise OptionError(f"other machines could reach {settings.host}, so it needs a key. Set TRANSCRIBE_API_KEY.")
        return socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise TranscribeError(f"cannot listen on {settings.host} port {settings.port}: {error}") from None


def run_server(model: Model, name: str, settings: Settings, listener: socket.socket) -> None:
    service = Service(model, name, settings)
    config = uvicorn.Config(
        make_app(service),
        http=_Connection,
        ws_max_size=MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=None,  # a client that is far ahead has its answer queued behind its audio
        timeout_keep_alive=settings.idle_seconds,  # type: ignore[arg-type]
        log_level="warning",  # the access log would have the prompts in a WebSocket's address
        server_header=False,
    )
    _Server(config, service).run([listener])


class _Connection(H11Protocol):
    """uvicorn has no time limit for a connection that never finishes a request's headers."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._watch()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _watch(self) -> None:
        def close_if_idle() -> None:
            if self in self.connections and (self.cycle is None or self.cycle.response_complete):
                self.transport.abort()

        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(self.timeout_keep_alive, close_if_idle)


class _Server(uvicorn.Server):
    """uvicorn waits for requests but cuts WebSockets off, so live streams are finished first."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        self._service.stopping.set()
        while self._service.streams.taken and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)
