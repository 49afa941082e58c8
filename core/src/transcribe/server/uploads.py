"""POST /v1/audio/transcriptions and /v1/audio/translations"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import IO

from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from transcribe.results import Result, Segment
from transcribe.server.errors import ApiError, as_api_error
from transcribe.server.fields import Asked, read_fields
from transcribe.server.replies import Json, delta_event, done_event, encode_event, whole_reply
from transcribe.server.service import Service, with_fitting_prompt

type Progress = Segment | Result | None  # None says that audio has been read

MOST_FIELDS, FIELD_BYTES = 32, 1 << 18
EVENT_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]


class Uploads:
    def __init__(self, service: Service, task: str) -> None:
        self._service, self._task, self._settings = service, task, service.settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The form parser keeps a file in memory, or in a temporary file that has no name."""
        request = Request(scope, self._limited(receive))
        self._check_size(int(request.headers.get("content-length", 0)))
        with self._service.requests.take(), suppress(ClientDisconnect):
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                raise ApiError(400, "send the audio as the field file of a multipart/form-data body", "file")
            async with request.form(max_files=1, max_fields=MOST_FIELDS, max_part_size=FIELD_BYTES) as form:
                asked = read_fields(form, self._task, self._service.name)
                if not isinstance(upload := form.get("file"), UploadFile):
                    raise ApiError(400, "the field file must hold the audio itself", "file")
                answering = asyncio.ensure_future(self._answer(upload, asked, scope, receive, send))
                leaving = asyncio.ensure_future(receive())  # after the body, only a disconnection can come
                try:
                    await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    leaving.cancel()
                    answering.cancel()
                    with suppress(asyncio.CancelledError):
                        await answering

    async def _answer(self, upload: UploadFile, asked: Asked, scope: Scope, receive: Receive, send: Send) -> None:
        work = partial(self._transcribe, upload.file, asked)
        async with self._service.turn(upload.size or 0), self._service.run(work) as progress:
            await anext(progress)  # what fails at once still gets its own status
            if asked.stream:
                await self._stream(progress, asked, send)
                return
            (result,) = [item async for item in progress if isinstance(item, Result)]
        await (await asyncio.to_thread(whole_reply, result, asked))(scope, receive, send)

    async def _stream(self, progress: AsyncIterator[Progress], asked: Asked, send: Send) -> None:
        async def post(event: Json, *, last: bool = False) -> None:
            async with asyncio.timeout(self._settings.idle_seconds):
                await send({"type": "http.response.body", "body": encode_event(event), "more_body": not last})

        await send({"type": "http.response.start", "status": 200, "headers": EVENT_HEADERS})
        before, number = "", 0
        try:
            async for item in progress:
                if isinstance(item, Segment):
                    await post(delta_event(item, number, before, asked))
                    before, number = item.text, number + 1
                elif item:
                    await post(await asyncio.to_thread(done_event, item, asked), last=True)
        except TimeoutError:  # the client has stopped reading
            return
        except Exception as error:
            await post({"type": "error", **as_api_error(error).body}, last=True)

    def _transcribe(self, file: IO[bytes], asked: Asked, emit: Callable[[Progress], None]) -> None:
        def check(reached: float, expected: float | None) -> None:
            if max(reached, expected or 0) > 60 * (limit := self._settings.max_minutes):
                raise ApiError(
                    413, f"the audio is longer than the limit of {limit:g} minutes", "file", "audio_too_long"
                )
            emit(None)

        model, options = self._service.model, asked.options
        if not model.abilities.word_times and "word" not in asked.granularities:  # subtitles can do without
            options = options | {"word_timestamps": False}
        with with_fitting_prompt(model.segments, file, options) as transcription:
            transcription.on_progress = check
            for segment in transcription:
                emit(segment)
            emit(transcription.result())

    def _check_size(self, size: int) -> None:
        if size > 1e6 * (limit := self._settings.max_upload_mb):
            raise ApiError(413, f"the upload is larger than the limit of {limit:g} MB", "file", "file_too_large")

    def _limited(self, receive: Receive) -> Receive:
        size = 0

        async def limited() -> Message:
            nonlocal size
            try:
                message = await asyncio.wait_for(receive(), self._settings.idle_seconds)
            except TimeoutError:
                raise ApiError(408, f"the upload stalled for {self._settings.idle_seconds:g} s") from None
            self._check_size(size := size + len(message.get("body", b"")))
            return message

        return limited
