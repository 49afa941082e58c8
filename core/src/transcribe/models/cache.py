"""Finds the GGUF for a model's name, and makes it the first time."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from transcribe.errors import ModelError
from transcribe.files import cache_folder
from transcribe.models import hub
from transcribe.models.catalog import REPOSITORIES, repository_for
from transcribe.models.checkpoint import SETTING_FILES, Checkpoint
from transcribe.models.families import convert_checkpoint
from transcribe.models.model_file import Conversion, ModelFile, write_model
from transcribe.models.whisper.ggml_bin import convert_ggml_bin, is_ggml_bin

HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def open_model(model: str | os.PathLike[str]) -> ModelFile:
    """`model` is a short name, a hub id, a folder or a file."""
    name = os.fspath(model)
    path = Path(name).expanduser()
    repository = repository_for(name) if isinstance(model, str) else None
    if os.path.isfile(path / "config.json"):
        checkpoint = Checkpoint(path)
        files = [*checkpoint.weight_files(), *(path / file for file in SETTING_FILES)]
        return _open_local(path, files, lambda: convert_checkpoint(checkpoint))
    if repository:
        return _open_from_hub(repository)
    if os.path.isfile(path):
        return _open_local(path, [path], lambda: convert_ggml_bin(path)) if is_ggml_bin(path) else ModelFile(path)
    if os.path.isdir(path):
        raise ModelError(f'the folder "{name}" is not a model: it has no config.json')
    if isinstance(model, str) and HUB_ID.fullmatch(name) and path.suffix not in (".gguf", ".bin"):
        return _open_from_hub(name)
    choices = f"Give a file, a folder, a hub id such as openai/whisper-base, or one of: {', '.join(REPOSITORIES)}"
    raise ModelError(f'unknown model "{name}": there is no such name, file or folder.\n{choices}')


def cached_models() -> dict[Path, str]:
    """Each file in the cache, with the name that it was made from."""
    found = {}
    for path in sorted((cache_folder() / "models").glob("*.gguf")):
        try:
            found[path] = ModelFile(path).origin["name"]
        except ModelError:
            found[path] = f"{path.stem.replace('--', '/')} (damaged)"
    return found


def unfinished_downloads() -> list[Path]:
    """The paths that they would have."""
    return [work.with_suffix(".gguf") for work in sorted((cache_folder() / "models").glob("*.work"))]


def remove_model(name: str) -> None:
    """Removes a conversion, and any unfinished download, from the cache. Nothing outside it is touched."""
    paths = [_cached_path(repository_for(name) or name), _cached_path(Path(name).expanduser().resolve())]
    paths += [
        path
        for path in (*cached_models(), *unfinished_downloads())
        if name in (str(path), path.stem.replace("--", "/"))
    ]
    if not (stored := {path for path in paths if os.path.exists(path) or os.path.exists(path.with_suffix(".work"))}):
        raise ModelError(f'"{name}" is not in the cache. See what is with: transcribe models')
    for path in stored:
        with _making(path):
            path.unlink(missing_ok=True)


def _cached_path(source: str | Path) -> Path:
    """For a hub id, or for a local source."""
    stem = source.replace("/", "--") if isinstance(source, str) else f"local--{_digest(str(source))}"
    return cache_folder() / "models" / f"{stem}.gguf"


def _open_from_hub(repository: str) -> ModelFile:
    target = _cached_path(repository)
    if not os.path.exists(target):
        with _making(target) as work:
            if not target.exists():
                hub.download(repository, work)
                try:
                    write_model(work / target.name, convert_checkpoint(Checkpoint(work)), {"name": repository})
                except ModelError:
                    shutil.rmtree(work)  # or a damaged download would be taken for a complete one next time
                    raise
    return ModelFile(target)


def _open_local(source: Path, files: list[Path], convert: Callable[[], Conversion]) -> ModelFile:
    """A conversion is kept for as long as its source is unchanged."""
    source = source.resolve()
    state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    origin = {"name": str(source), "state": _digest(repr(state))}
    target = _cached_path(source)

    def current() -> ModelFile | None:
        return file if os.path.exists(target) and (file := ModelFile(target)).origin == origin else None

    if file := current():
        return file
    with _making(target) as work:
        if not current():
            write_model(work / target.name, convert(), origin)
    return ModelFile(target)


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
            yield work
            if (made := work / target.name).exists():
                made.replace(target)
            shutil.rmtree(work)
    except OSError as error:
        fix = "Free some space, or set TRANSCRIBE_CACHE to another folder."
        raise ModelError(f"cannot store the model in {target.parent}: {error}\n{fix}") from None
