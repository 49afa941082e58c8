"""The bytes of a path, a file object or a pipe, in the form in which FFmpeg reads them."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO, Any

from transcribe.errors import AudioError, TranscribeError

type Source = str | os.PathLike[str] | IO[bytes]

READ_SIZE = 1 << 16
RANDOM_ACCESS = io.FileIO, io.BytesIO, SpooledTemporaryFile  # others may seek by reading again from the start


@dataclass
class Slice:
    """A file that is part of another, with `header` in place of its first bytes."""

    read_at: Callable[[int, int], bytes]  # from an offset and a count
    name: str  # FFmpeg knows formats without a header by their extension
    start: int
    size: int
    header: bytes = b""
    _position: int = field(default=0, init=False)

    def peek(self, at: int, count: int) -> bytes:
        if (count := min(count, self.size - at)) <= 0:
            return b""
        header = self.header[at : at + count]
        return header + self.read_at(self.start + at + len(header), count - len(header))

    def read(self, count: int) -> bytes:
        data = self.peek(self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


@dataclass
class Pipe:
    """A file without `seek`, so that FFmpeg does not try to."""

    chunks: Iterator[bytes]
    _rest: bytes = b""

    def read(self, count: int) -> bytes:
        data = self._rest or next(self.chunks, b"")
        self._rest = data[count:]
        return data[:count]


class Reader(ExitStack):
    """A read that fails looks like the end of the file, and its error is raised on leaving the `with` block.

    So the audio before it is still decoded, and PyAV, which prints the errors of its callbacks, sees none.
    """

    def __init__(self, check: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._check = check
        self.failure: BaseException | None = None
        self.push(self._raise_failure)

    def open(self, source: Source, name: str) -> Slice:
        """From where a file stands, except from its end, where a writer or an earlier call leaves it."""
        try:
            file = self.enter_context(Path(source).open("rb")) if isinstance(source, str | os.PathLike) else source  # noqa: SIM115
            if type(getattr(file, "raw", file)) not in RANDOM_ACCESS or not file.seekable():
                file = self._copy(file)
            start, end = file.tell(), file.seek(0, os.SEEK_END)
        except Exception as error:
            raise _as_ours(error) from None
        if not end:
            raise AudioError("it is empty")

        def read_at(at: int, count: int) -> bytes:
            file.seek(at)
            data = file.read(count)
            file.seek(end)  # so that another call does not start in the middle
            return data

        start = start if start < end else 0
        return Slice(partial(self._attempt, read_at), name, start, end - start)

    def chunks(self, file: IO[bytes]) -> Iterator[bytes]:
        """Unlike a buffered `read`, `read1` neither waits for more bytes nor drops those before an error."""
        has_read1 = getattr(type(file), "read1", None) not in (None, io.BufferedIOBase.read1)
        return iter(partial(self._attempt, getattr(file, "read1" if has_read1 else "read"), READ_SIZE), b"")

    def _copy(self, file: IO[bytes]) -> IO[bytes]:
        """Many formats cannot be read in one pass."""
        copy = self.enter_context(TemporaryFile())  # noqa: SIM115
        copy.writelines(self.chunks(file))
        if not copy.tell() and not self.failure and hasattr(file, "seekable") and file.seekable():
            file.seek(0)
            copy.writelines(self.chunks(file))
        return copy

    def _attempt(self, read: Callable[..., bytes], *arguments: int) -> bytes:
        if isinstance(self.failure, AudioError | None):  # other parts of a file that failed may still be readable
            try:
                self._check()
                if isinstance(data := read(*arguments), str):
                    raise AudioError("it is open as text. Open it in binary mode.")
                return bytes(data)
            except BaseException as error:
                self.failure = _as_ours(error)
        return b""

    def _raise_failure(self, _: Any, error: BaseException | None, __: Any) -> None:
        if self.failure and isinstance(error, AudioError | None):
            raise self.failure from None


def _as_ours(error: BaseException) -> BaseException:
    if isinstance(error, TranscribeError) or not isinstance(error, Exception):
        return error
    return AudioError(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}".removesuffix(": "))
