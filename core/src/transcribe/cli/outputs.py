"""Which file each result goes to, and how it gets there."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from transcribe.cli.inputs import STDIN, Input
from transcribe.errors import OptionError, TranscribeError
from transcribe.files import replacing

Targets = dict[str, Path]  # by format


def partial_path(target: Path) -> Path:
    """Where the result of an unfinished recording goes, so that it is never taken for a finished one."""
    return target.with_name(f"{target.stem}.partial{target.suffix}")


def targets_in_folder(inputs: Sequence[Input], formats: Sequence[str], folder: Path) -> list[Targets]:
    return [{format: folder / f"{stem}.{format}" for format in formats} for stem in distinct_stems(inputs)]


def distinct_stems(inputs: Sequence[Input]) -> list[str]:
    """`talk` for talk.mp3. Inputs that would share that keep their extensions, and failing that get their folders."""
    paths = [os.path.abspath(item.name) for item in inputs]
    root = Path(os.path.commonpath(paths))
    stems = [str(item.relative.with_suffix("")) for item in inputs]
    for longer in ([str(item.relative) for item in inputs], [os.path.relpath(path, root) for path in paths]):
        counts = Counter(map(_folded, stems))
        stems = [long if counts[_folded(stem)] > 1 else stem for stem, long in zip(stems, longer, strict=True)]
    taken: set[str] = set()
    for index, stem in enumerate(stems):
        number = 1
        while (claims := {_folded(stems[index]), _folded(stems[index]) + ".partial"}) & taken:
            number += 1
            stems[index] = f"{stem}.{number}"
        taken |= claims
    return stems


def check_targets(inputs: Sequence[Input], targets: Sequence[Targets]) -> None:
    """Fails before any work is done, rather than after it."""
    sources = {_identity(0 if item.name == STDIN else item.name) for item in inputs} - {None}
    for path in (path for paths in targets for path in paths.values()):
        if {_identity(path), _identity(partial_path(path))} & sources:
            raise OptionError(f"{path} is an input, and would be overwritten. Choose another output.")
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        if not _is_special(path) and not os.access(path.parent, os.W_OK):
            raise TranscribeError(f"cannot write {path}: its folder is read-only")


def write_output(path: Path, text: str, *, finished: bool) -> Path:
    data = text.encode(errors="replace")
    with _explained(path):
        if _is_special(path):
            path.write_bytes(data)
            return path
        written = path if finished else partial_path(path)
        with replacing(written.resolve()) as draft:
            draft.write_bytes(data)
        if finished:
            partial_path(path).unlink(missing_ok=True)
        return written


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TranscribeError(f"cannot write {path}: {error.strerror}") from None


def _is_special(path: Path) -> bool:
    """A device or a pipe, which must not be replaced by a file."""
    return os.path.exists(path) and not os.path.isfile(path)


def _identity(path: int | str | Path) -> tuple[int, int] | None:
    return (about.st_dev, about.st_ino) if os.path.isfile(path) and (about := os.stat(path)) else None


def _folded(name: str) -> str:
    """Some file systems ignore case and Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()
