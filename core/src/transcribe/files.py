"""Where the cache is, and how a file is written without ever being seen half done."""

import importlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TRANSCRIBE_CACHE") or platformdirs.user_cache_dir("transcribe")).expanduser()


def compiled_files(package: str, pattern: str) -> list[Path]:
    """Files that CMake has put in a package's `lib`. In an editable install, that is not beside its source."""
    return sorted(
        file for folder in importlib.import_module(package).__path__ for file in Path(folder, "lib").glob(pattern)
    )


def cmake_folder() -> Path:
    """Where `find_package(transcribe)` finds this installation."""
    return compiled_files("transcribe", "abi.txt")[0].parent.with_name("cmake")


@contextmanager
def replacing(target: Path, *, like: Path | None = None) -> Iterator[Path]:
    """Yields a path to write, which becomes `target` if the block succeeds.

    It gets the owner and the permissions of the file that it replaces, or of `like`.
    """
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    earlier = next((path for path in (like, target) if path and os.path.isfile(path)), None)
    try:
        if earlier:
            draft.touch(0o600)  # whoever opened it now could go on reading it after its mode has changed
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if earlier:
            with suppress(FileNotFoundError):  # another process has removed it since
                _copy_access(earlier, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, draft: Path) -> None:
    wanted, own = source.stat(), draft.stat()
    # Only root can give a file away, and FAT and some network file systems refuse all of this.
    if own.st_gid != wanted.st_gid:
        with suppress(OSError):
            os.chown(draft, -1, wanted.st_gid)
    with suppress(OSError):
        shutil.copystat(source, draft)  # the mode and the access control list, but also the times
        os.utime(draft)
        if draft.stat().st_gid != wanted.st_gid:
            draft.chmod(stat.S_IMODE(wanted.st_mode) & ~stat.S_IRWXG)
        if own.st_uid != wanted.st_uid:
            os.chown(draft, wanted.st_uid, -1)
