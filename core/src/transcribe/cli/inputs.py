"""The recordings that the arguments name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from transcribe.errors import AudioError
from transcribe.formats import FORMATS

STDIN = "-"

# In a folder, these are taken on trust, so that a broken one is reported. Any other file is taken if it has audio.
MEDIA_SUFFIXES = {
    ".3gp", ".aac", ".aif", ".aiff", ".amr", ".avi", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mkv", ".mov", ".mp3",
    ".mp4", ".mpg", ".oga", ".ogg", ".opus", ".wav", ".webm", ".wma", ".wmv",
}  # fmt: skip


@dataclass(frozen=True)
class Input:
    name: str  # a path, or STDIN
    relative: Path  # its place under an output folder


def find_inputs(arguments: Sequence[str]) -> tuple[list[Input], list[AudioError]]:
    """Folders are searched in depth, without hidden files. A file that is named twice counts once."""
    found: dict[str, Input] = {}
    problems: list[AudioError] = []
    for argument in arguments:
        if argument == STDIN:
            found[STDIN] = Input(STDIN, Path("stdin"))
        elif os.path.isdir(argument):
            if not (paths := list(_walk(argument, problems))):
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


def _walk(folder: str, problems: list[AudioError]) -> Iterator[Path]:
    from transcribe.pipeline.media import has_audio

    def report(error: OSError) -> None:
        problems.append(AudioError(f"cannot read {error.filename}: {error.strerror}"))

    for parent, folders, files in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            suffix = path.suffix.lower()
            if suffix in MEDIA_SUFFIXES or (suffix[1:] not in FORMATS and os.path.isfile(path) and has_audio(path)):
                yield path
