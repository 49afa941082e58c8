"""What the command line says and shows. Results go to stdout, and all else to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from transcribe.errors import TranscribeError


class Progress:
    """A bar with the time remaining, on a terminal."""

    bar: ClassVar[Any] = None

    @classmethod
    @contextmanager
    def shown(cls, files: int) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from tqdm import tqdm

        layout = "{desc}{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
        try:
            with tqdm(
                total=files, bar_format=layout, leave=False, position=0, dynamic_ncols=True, smoothing=0, miniters=0
            ) as cls.bar:
                yield
        finally:
            cls.bar = None

    @classmethod
    def update(cls, files_done: float) -> None:
        if cls.bar:
            cls.bar.update(files_done - cls.bar.n)

    @classmethod
    @contextmanager
    def hidden(cls) -> Iterator[None]:
        if cls.bar:
            cls.bar.clear()
        yield
        if cls.bar:
            cls.bar.refresh()


def say(message: str) -> None:
    """A terminal that has closed must not keep the results from being saved."""
    with suppress(OSError), Progress.hidden():
        print(message, file=sys.stderr)


def emit(text: str) -> None:
    """Results are UTF-8, whatever the locale."""
    with Progress.hidden():
        try:
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise TranscribeError(f"cannot write to stdout: {error.strerror}") from None


def report_error(error: object) -> None:
    say(f"error: {error}".replace("\n", "\n       "))


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


def start_logging() -> None:
    logging.getLogger("transcribe").addHandler(_Warnings())
