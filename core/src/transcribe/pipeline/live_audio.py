"""Live audio, read on a thread of its own so that none is lost while the model works."""

import os
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import AudioError, OptionError
from transcribe.models.family import SAMPLE_RATE, Samples
from transcribe.options import Options
from transcribe.pipeline.audio import at_model_rate, in_range
from transcribe.pipeline.channels import Piece, as_block, as_columns, mix_down

type LiveAudio = Iterable[NDArray[Any] | bytes] | IO[bytes]

MOST_AHEAD = 60 * SAMPLE_RATE  # samples that are read before they are needed; then the source is left to wait


class LiveReader:
    def __init__(self, audio: LiveAudio, options: Options) -> None:
        if isinstance(audio, str | bytes | np.ndarray) or not (isinstance(audio, Iterable) or hasattr(audio, "read")):
            raise OptionError(
                "stream takes an iterable of chunks or a binary file. For a whole recording, use segments."
            )
        self._process = os.getpid()
        self.error: Exception | None = None  # what ended the source, if it did not end by itself
        self._pieces: list[Samples] = []
        self._size, self._ended = 0, False
        self._changed = threading.Condition()
        threading.Thread(target=self._read, args=(audio, options), name="transcribe-reader", daemon=True).start()

    def take(self, least: int, most: int, unit: int) -> Samples:
        """Waits for `least` samples, and gives whole units of what has come. At the end it gives the rest."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._size >= least)
            waiting = np.concatenate([np.zeros(0, np.float32), *self._pieces])
            count = min(most, waiting.size if self._ended else waiting.size // unit * unit)
            self._pieces, self._size = [waiting[count:]], waiting.size - count
            self._changed.notify_all()
        return waiting[:count].copy()

    def end(self) -> None:
        """Nothing more is taken from the source. Safe from any thread, and from a signal handler."""
        if os.getpid() != self._process:  # the lock may have been held at the fork
            return
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, audio: LiveAudio, options: Options) -> None:
        try:
            for piece in _samples(audio, options):
                with self._changed:
                    if self._ended:
                        return
                    self._pieces.append(piece)
                    self._size += piece.size
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._ended or self._size < MOST_AHEAD)
        except AudioError as error:
            self.error = AudioError(f"cannot read the stream: {error}")
        except Exception as error:
            self.error = error
        finally:
            self.end()


def _samples(audio: LiveAudio, options: Options) -> Iterator[Samples]:
    pieces: Iterator[Piece]
    if hasattr(audio, "read"):
        from transcribe.pipeline.media import decode_pipe

        pieces = decode_pipe(cast(IO[bytes], audio), options.track)
    else:
        pieces = at_model_rate(_arrays(audio), options.sample_rate, prompt=True)
    if (first := next(pieces, None)) is not None:  # unlike an empty file, an empty stream is no error
        for samples, layout in in_range(chain([first], pieces), options):
            yield mix_down(as_block(samples, layout))


def _arrays(chunks: Iterable[NDArray[Any] | bytes]) -> Iterator[NDArray[Any]]:
    """Bytes are 16-bit mono PCM, and a sample may be split between two chunks of them."""
    odd = b""
    for chunk in chunks:
        if isinstance(chunk, bytes | bytearray):
            data = odd + chunk
            chunk, odd = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        yield as_columns(chunk, "bytes", may_transpose=False)
