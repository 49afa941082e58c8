"""The WebSocket at /v1/audio/live"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from transcribe.results import Result, Update
from transcribe.server.errors import ApiError, as_api_error
from transcribe.server.fields import number, read_fields, text
from transcribe.server.replies import Json, subtitles_of, words_of
from transcribe.server.service import Abandoned, Service, with_fitting_prompt

PROTOCOL = "transcribe"
CLOSE_CODES = {429: 1013, 500: 1011}  # by status; any other is a breach of policy, 1008


async def serve_live(service: Service, socket: WebSocket) -> None:
    await socket.accept(PROTOCOL if PROTOCOL in socket.scope.get("subprotocols", ()) else None)
    with suppress(WebSocketDisconnect, Abandoned, TimeoutError):
        try:
            with service.streams.take():
                await _Session(service, socket).run()
        except WebSocketDisconnect, Abandoned, TimeoutError:
            raise
        except Exception as error:
            failure = as_api_error(error)
            await socket.send_json({"type": "error", **failure.body})
            await socket.close(CLOSE_CODES.get(failure.status, 1008))


class _Session:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket, self._loop = service, socket, asyncio.get_running_loop()
        query = socket.query_params
        self._asked = read_fields(query, text(query, "task") or "transcribe", service.name)
        self._options = self._asked.options | {"sample_rate": number(query, "sample_rate", 16000)}
        self._ended = self._loop.create_future()

    async def run(self) -> None:
        kept: list[Update] = []
        async with self._service.run(self._transcribe) as updates:
            try:
                async for update in updates:
                    kept += [update] if update.final and self._asked.subtitles else []
                    await self._send(_message(update))
            finally:
                self._ended.set_result(None)
        subtitles = subtitles_of(Result("", None, 0, tuple(kept))) if self._asked.subtitles else {}
        await self._send({"type": "done", **subtitles})
        await self._socket.close(1001 if self._service.stopping.is_set() else 1000)

    async def _send(self, message: Json) -> None:
        await asyncio.wait_for(self._socket.send_json(message), self._service.settings.idle_seconds)

    def _transcribe(self, emit: Callable[[Update], None]) -> None:
        with with_fitting_prompt(self._service.model.stream, self._chunks(), self._options) as stream:
            for update in stream:
                emit(update)

    def _chunks(self) -> Iterator[bytes]:
        """Runs on the stream's own thread, so a client that is far ahead is simply not read from."""
        while (chunk := asyncio.run_coroutine_threadsafe(self._receive(), self._loop).result()) is not None:
            yield chunk

    async def _receive(self) -> bytes | None:
        idle = self._service.settings.idle_seconds
        receiving = asyncio.ensure_future(self._socket.receive())
        stopping = asyncio.ensure_future(self._service.stopping.wait())
        done, _ = await asyncio.wait(
            [receiving, stopping, self._ended], timeout=idle, return_when=asyncio.FIRST_COMPLETED
        )
        receiving.cancel()
        stopping.cancel()
        if not done:
            raise ApiError(408, f"no audio came for {idle:g} s")
        if receiving not in done:
            return None
        if (message := receiving.result())["type"] == "websocket.disconnect":
            raise Abandoned
        if message.get("bytes") is None and message["text"].strip() != "end":
            raise ApiError(400, 'send 16-bit PCM as binary messages, and then the text "end"')
        chunk: bytes | None = message.get("bytes")
        return chunk


def _message(update: Update) -> Json:
    about = {"text": update.text, "start": update.start, "end": update.end, "language": update.language}
    return {"type": "final" if update.final else "provisional", **about, "words": words_of([update])}
