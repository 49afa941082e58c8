"""The recordings that the arguments name."""

import logging
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from transcribe.errors import AudioError
from transcribe.formats import FORMATS

logger = logging.getLogger(__name__)

STDIN = "-"

# In a folder, these are taken on trust, so that a broken one is reported. Any other file is taken if it has audio.
MEDIA_SUFFIXES = {
    ".3gp", ".aac", ".aif", ".aiff", ".amr", ".avi", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mkv", ".mov", ".mp3",
    ".mp4", ".mpg", ".oga", ".ogg", ".opus", ".wav", ".webm", ".wma", ".wmv",
}  # fmt: skip


def unbuffered_stdin() -> IO[bytes]:
    """Another thread reads it, and a buffer's lock would hold up the exit."""
    return cast(IO[bytes], sys.stdin.buffer.raw)  # type: ignore[union-attr]


@dataclass(frozen=True)
class Input:
    name: str  # a path, or STDIN
    relative: Path  # its place under an output folder

    @property
    def source(self) -> str:
        return self.name if self.name == STDIN else os.path.realpath(self.name)


def find_inputs(arguments: Sequence[str]) -> tuple[list[Input], list[AudioError]]:
    """Folders are searched in depth and through links, without hidden files. A file that is named twice counts once."""
    found: dict[str, Input] = {}
    problems: list[AudioError] = []
    for argument in arguments:
        if argument == STDIN:
            found[STDIN] = Input(STDIN, Path("stdin"))
        elif os.path.isdir(argument):
            if not (paths := list(_recordings_in(argument, problems))):
                problems.append(AudioError(f"there is no audio or video in {argument}"))
            for path in paths:
                found.setdefault(os.path.abspath(path), Input(str(path), path.relative_to(argument)))
        else:
            try:
                os.stat(argument)
                found.setdefault(os.path.abspath(argument), Input(argument, Path(Path(argument).name)))
            except OSError as error:
                problems.append(AudioError(f"cannot read {argument}: {error.strerror}"))
    return list(found.values()), problems


def _recordings_in(folder: str, problems: list[AudioError]) -> Iterator[Path]:
    from transcribe.pipeline.media import has_audio

    for path in _walk(folder, problems):
        suffix = path.suffix.lower()
        if os.path.isfile(path):
            if suffix in MEDIA_SUFFIXES or (suffix[1:] not in FORMATS and has_audio(path)):
                yield path
        elif os.path.exists(path):
            if suffix in MEDIA_SUFFIXES:  # reading it could take for ever
                logger.warning("passing over %s: it is a pipe, a socket or a device. Name it to read it.", path)
        elif suffix in MEDIA_SUFFIXES:
            yield path  # to be reported as any other recording that cannot be read
        else:
            logger.warning("passing over %s: it is a link that leads nowhere", path)


def _walk(folder: str, problems: list[AudioError]) -> Iterator[Path]:
    """Linked folders come last, so that a folder which is reached in two ways goes by its own name."""

    def report(error: OSError) -> None:
        problems.append(AudioError(f"cannot read {error.filename}: {error.strerror}"))

    roots, searched = deque([folder]), set[str]()
    while roots:
        for parent, folders, files in os.walk(roots.popleft(), onerror=report):
            real = os.path.realpath(parent)
            if real in searched or (searched and Path(os.path.realpath(folder)).is_relative_to(real)):
                logger.warning("passing over %s: it leads back to %s", parent, real)
                folders.clear()
                continue
            searched.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            roots.extend(str(path) for name in folders if (path := Path(parent, name)).is_symlink())
            yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
