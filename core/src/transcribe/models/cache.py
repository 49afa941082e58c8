"""Finds the GGUF for a model's name, and makes it the first time."""

import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from transcribe.errors import ModelError, suggestion
from transcribe.files import cache_folder
from transcribe.models.checkpoint import Checkpoint, changed_while_read, files_state
from transcribe.models.converter_versions import converter_version, is_outdated
from transcribe.models.families import convert_checkpoint, failure_notes, main_names, repositories, repository_for
from transcribe.models.model_file import Conversion, ModelFile, write_model
from transcribe.models.whisper.ggml_bin import convert_ggml_bin, is_ggml_bin

logger = logging.getLogger(__name__)

HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
RETRY_SECONDS = 24 * 3600  # after a failure to convert an outdated model again


@dataclass(frozen=True)
class _Source:
    """Files on this machine that a model is made from."""

    path: Path
    state: Callable[[], str]
    convert: Callable[[], Conversion]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> _Source:
        return cls(checkpoint.folder, checkpoint.state, lambda: convert_checkpoint(checkpoint))

    def write(self, path: Path, **origin: str) -> None:
        """`path` is in a work folder."""
        before = self.state()
        try:
            write_model(path, self.convert(), {**origin, "converter": converter_version()})
            if self.state() != before:
                raise changed_while_read(self.path)
        except ModelError:
            shutil.rmtree(path.parent)  # or a damaged download would be taken for a complete one next time
            raise


def open_model(model: str | os.PathLike[str], *, retry: bool = False) -> ModelFile:
    """`model` is a short name or a hub id, with or without @revision, or a folder or a file.

    With `retry`, an outdated model is converted again even if that has just failed, and a failure is an error.
    """
    name = os.fspath(model)
    path = Path(name).expanduser()
    hub_name = name if isinstance(model, str) else ""
    repository, revision = _split_revision(hub_name)
    if os.path.isfile(path / "config.json"):
        return _open_local(_Source.of(Checkpoint(path)), retry)
    if repository_for(hub_name):
        return _open_from_hub(repository, revision, retry)
    if os.path.isfile(path):
        if not is_ggml_bin(path):
            return ModelFile(path)
        return _open_local(_Source(path, lambda: files_state([path]), lambda: convert_ggml_bin(path)), retry)
    if os.path.isdir(path):
        raise ModelError(f'the folder "{name}" is not a model: it has no config.json')
    if HUB_ID.fullmatch(repository) and path.suffix not in (".gguf", ".bin"):
        return _open_from_hub(repository, revision, retry)
    hint = suggestion(name.partition("@")[0], repositories())
    names = ", ".join(main_names().values())
    choices = f"Give a file, a folder, a hub id such as openai/whisper-base, or one of: {names}{failure_notes()}"
    raise ModelError(f'unknown model "{name}": there is no such name, file or folder.{hint}\n{choices}')


def cached_models() -> dict[Path, str]:
    """Each file in the cache, with the name that it was made from."""
    found = {}
    for path in sorted((cache_folder() / "models").glob("*.gguf")):
        try:
            found[path] = ModelFile(path).origin["name"]
        except ModelError:
            found[path] = f"{name_of(path)} (damaged)"
    return found


def work_folders() -> list[Path]:
    """Of the models that are being made, and of those that were left unfinished."""
    return sorted((cache_folder() / "models").glob("*.work"))


def is_abandoned(work: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(work.with_suffix(".lock"), blocking=False):
            return work.exists()
    except Timeout:
        return False
    except OSError:  # a cache that we cannot write to
        return True


def name_of(path: Path) -> str:
    """What a file or a work folder in the cache is for."""
    from urllib.parse import unquote

    repository, at, revision = path.stem.partition("@")
    return repository.replace("--", "/") + at + unquote(revision)


def remove_model(name: str) -> None:
    """Removes a conversion, and any unfinished download, from the cache. Nothing outside it is touched."""
    if name in map(str, work_folders()):
        with _making(Path(name).with_suffix(".gguf")):
            return  # which clears the work folder, and leaves the model
    paths = [_hub_path(*_split_revision(name)), _local_path(Path(name).expanduser())]
    paths += [
        path.with_suffix(".gguf")
        for path in (*cached_models(), *work_folders())
        if name in (str(path.with_suffix(".gguf")), name_of(path))
    ]
    if not (stored := {path for path in paths if os.path.exists(path) or os.path.exists(path.with_suffix(".work"))}):
        raise ModelError(f'"{name}" is not in the cache. See what is with: transcribe models')
    for path in stored:
        with _making(path):
            path.unlink(missing_ok=True)


def _split_revision(name: str) -> tuple[str, str | None]:
    """A short name becomes its hub id."""
    repository, _, revision = name.partition("@")
    return repository_for(repository) or repository, None if revision in ("", "main") else revision


def _hub_path(repository: str, revision: str | None) -> Path:
    stem = repository.replace("/", "--")
    if revision:
        from urllib.parse import quote

        stem += "@" + quote(os.fsencode(revision), safe="")
    return cache_folder() / "models" / f"{stem}.gguf"


def _local_path(source: Path) -> Path:
    return cache_folder() / "models" / f"local--{_digest(str(source.resolve()))}.gguf"


def _open_from_hub(repository: str, revision: str | None, retry: bool) -> ModelFile:
    def make(path: Path, outdated: ModelFile | None) -> None:
        from transcribe.models import hub

        # A fix to the converter is no reason to change the weights under the user.
        wanted = outdated.origin.get("revision", revision) if outdated else revision
        checkpoint, commit = hub.fetch(repository, wanted, path.parent)
        name = f"{repository}@{revision}" if revision else repository
        _Source.of(checkpoint).write(path, name=name, revision=commit)

    return _open(_hub_path(repository, revision), make, lambda _: True, retry)


def _open_local(source: _Source, retry: bool) -> ModelFile:
    """A conversion is kept for as long as its source is unchanged."""
    name, state = str(source.path.resolve()), _digest(source.state())

    def make(path: Path, _: ModelFile | None) -> None:
        source.write(path, name=name, state=state)

    return _open(_local_path(source.path), make, lambda file: file.origin.get("state") == state, retry)


def _open(
    target: Path, make: Callable[[Path, ModelFile | None], None], matches: Callable[[ModelFile], bool], retry: bool
) -> ModelFile:
    """An outdated file stays in use until a new one is whole."""

    def cached() -> ModelFile | None:
        file = ModelFile(target) if os.path.exists(target) else None
        return file if file and matches(file) else None

    file = cached()
    if file and (not is_outdated(file) or (not retry and _failed_lately(target))):
        return file
    try:
        with _making(target) as work:
            file = cached()  # another process may have made it while we waited
            if file is None or is_outdated(file):
                if file:
                    logger.warning("converting %s again, since the converter has been fixed", file.origin["name"])
                make(work / target.name, file)
    except ModelError as error:
        if file is None or retry:
            raise
        logger.warning("using the earlier conversion of %s: %s", file.origin["name"], str(error).partition("\n")[0])
        with suppress(OSError):
            target.with_suffix(".failed").write_text(_hub_settings())
        return file
    return ModelFile(target)


def _failed_lately(target: Path) -> bool:
    """If so, a machine with no network does not wait for one at every start."""
    note = target.with_suffix(".failed")
    try:
        return note.read_text() == _hub_settings() and time.time() - note.stat().st_mtime < RETRY_SECONDS
    except OSError:
        return False


def _hub_settings() -> str:
    return _digest(repr([os.environ.get(name) for name in ("HF_ENDPOINT", "HF_HUB_OFFLINE")]))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


@contextmanager
def _making(target: Path) -> Iterator[Path]:
    """Yields a work folder that one process at a time holds. A file there with the target's name becomes it."""
    from filelock import FileLock

    work = target.with_suffix(".work")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            work.mkdir(exist_ok=True)
            made = work / target.name
            made.unlink(missing_ok=True)
            try:
                yield work
            except BaseException:
                with suppress(OSError):
                    work.rmdir()  # if it is empty, there is nothing to go on from
                raise
            if made.exists():
                made.replace(target)
            target.with_suffix(".failed").unlink(missing_ok=True)
            shutil.rmtree(work)
    except OSError as error:
        fix = "Free some space, or set TRANSCRIBE_CACHE to another folder."
        raise ModelError(f"cannot store the model in {target.parent}: {error}\n{fix}") from None
