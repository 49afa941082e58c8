"""The microphone, as chunks of 16-bit mono PCM."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from transcribe.errors import AudioError

logger = logging.getLogger(__name__)


@contextmanager
def microphone(name: str | None, sample_rate: int | None = None) -> Iterator[tuple[Iterator[bytes], int]]:
    """Also gives the sample rate, by default the device's own."""
    try:
        import sounddevice
    except ImportError:
        raise AudioError(
            'the microphone needs an extra. In the project\'s folder: pip install ".[microphone]"'
        ) from None
    except OSError as error:
        raise AudioError(f"cannot use the microphone: {error}. On Debian: apt install libportaudio2") from None
    chunks: SimpleQueue[bytes | None] = SimpleQueue()  # with no limit, since a microphone cannot be made to wait

    def keep(data: Any, _frames: int, _time: object, status: Any) -> None:
        chunks.put(bytes(data))
        if status.input_overflow:
            logger.warning("the system dropped some of the microphone's audio")

    try:
        device = int(name) if name and name.isdecimal() else name
        stream = sounddevice.RawInputStream(
            device=device,
            samplerate=sample_rate,
            channels=1,
            dtype="int16",
            callback=keep,
            finished_callback=lambda: chunks.put(None),
        )
        with stream:
            yield iter(chunks.get, None), round(stream.samplerate)
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError(f"cannot use the microphone: {error}\nList them with: python -m sounddevice") from None
