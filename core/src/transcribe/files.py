"""Where the cache is, and how a file is written without ever being seen half done."""

import importlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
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
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `target` if the block succeeds."""
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
