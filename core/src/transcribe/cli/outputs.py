"""Which file each result goes to, and how it gets there."""

import os
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from transcribe.cli.inputs import STDIN, Input
from transcribe.cli.origins import Origin, digest, forget, origin_of, remember
from transcribe.cli.replaceable import holds_transcript
from transcribe.errors import TranscribeError
from transcribe.files import replacing

type Targets = dict[str, Path]  # by format; with none, the result goes to stdout
type Work = list[tuple[Input, Targets]]

MAX_LINKS = 40  # in a chain, as on Linux


def partial_path(target: Path, number: int = 1) -> Path:
    """Where the result of an unfinished recording goes, so that it is never taken for a finished one."""
    return target.with_stem(f"{target.stem}.partial" + (f".{number}" if number > 1 else ""))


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


def check_inputs_are_safe(work: Work) -> None:
    sources = {_identity(0 if item.name == STDIN else item.name) for item, _ in work} - {None}
    if not all(targets for _, targets in work) and _identity(1) in sources:
        raise TranscribeError("stdout is an input, which would be damaged. Choose another output.")
    for path in _paths(work):
        if _identity(path) in sources:
            raise TranscribeError(f"{path} is an input, and would be overwritten. Choose another output.")


def check_targets(work: Work) -> None:
    """Fails before any work is done, rather than after it. Makes the folders."""
    files: dict[Path, Path] = {}  # by real path
    for path in _paths(work):
        with _explained(path):
            if (descriptor := _descriptor(path)) is not None:
                os.write(descriptor, b"")  # fails if it is closed, or open for reading
            elif not is_stream(path):
                _check_replaceable(path)
                if (other := files.setdefault(path.resolve(), path)) != path:
                    raise TranscribeError(f"{path} and {other} are the same file, so one result would be lost")
    for real, path in files.items():
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(real.parent, os.W_OK):
            raise TranscribeError(f"cannot write {path}: the folder {real.parent} is read-only or missing")


def _paths(work: Work) -> list[Path]:
    return [path for _, targets in work for path in targets.values()]


def _check_replaceable(path: Path) -> None:
    try:
        is_file = stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return
    if not is_file or not holds_transcript(path):
        raise TranscribeError(f"{path} exists, and does not look like a transcript. Move it, or choose another output.")
    if not os.access(path, os.W_OK):
        raise TranscribeError(f"cannot write {path}: it is read-only")


def write_output(path: Path, text: str, origin: Origin, *, finished: bool) -> Path:
    """Returns where the text went."""
    data = text.encode(errors="replace")
    with _explained(path):
        if is_stream(path):
            descriptor = _descriptor(path)
            with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
                stream.write(data)
            return path
        own, free = _partials(path)
        like = next((earlier for earlier in (path, *own) if os.path.exists(earlier)), None)
        is_taken = os.path.isfile(path) and not holds_transcript(path)  # hours may have passed since the first look
        if finished and not is_taken:
            _write(path, data, origin, like)
            for stale in own:
                stale.unlink(missing_ok=True)
                forget(stale)
            return path
        written = own[0] if own else free
        _write(written, data, replace(origin, unfinished=digest(path, data)), like)
    if finished:
        raise TranscribeError(f"{path} now holds something other than a transcript, so the result is in {written}")
    return written


def _write(path: Path, data: bytes, origin: Origin, like: Path | None) -> None:
    with replacing(path.resolve(), like=like) as draft:
        draft.write_bytes(data)
    remember(path, origin)


def _partials(target: Path) -> tuple[list[Path], Path]:
    """Our unfinished results for this output that nobody has changed since, and a free name for one."""
    own, number = [], 1
    while os.path.lexists(path := partial_path(target, number)):
        origin = origin_of(path) if os.path.isfile(path) and not path.is_symlink() else None
        if origin and origin.unfinished and origin.unfinished == digest(target, path.read_bytes()):
            own.append(path)
        number += 1
    return own, path


def is_stream(path: Path) -> bool:
    """A terminal, a pipe or a file that the shell has opened for us: it is written to, and never replaced."""
    return path.is_fifo() or path.is_char_device() or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    """For /dev/stdout, /dev/fd/3 and the like. Opening one again would truncate its file, or lose the place in it."""
    if identity := _identity(path):
        for descriptor in (1, 2):
            if identity == _identity(descriptor):
                return descriptor
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TranscribeError(f"cannot write {path}: {error.strerror}") from None


def _identity(path: int | str | Path) -> tuple[int, int] | None:
    return (about.st_dev, about.st_ino) if os.path.isfile(path) and (about := os.stat(path)) else None


def _folded(name: str) -> str:
    """Some file systems ignore case and Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()
