"""Takes pinned files from the user's package index, and keeps what the build makes of them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs


def cached(name: str, make: Callable[[Path], Path]) -> Path:
    """Builds a folder in scratch space and moves it into place, so that parallel builds never see half of it."""
    cache = Path(os.environ.get("TRANSCRIBE_CACHE") or platformdirs.user_cache_dir("transcribe")).expanduser()
    target = cache.resolve() / "build" / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            made = make(Path(scratch))
            try:
                made.rename(target)
            except OSError:
                if not target.exists():
                    raise
    return target


def pip_download(requirement: str, sha256: str, scratch: Path, offline_variable: str) -> Path:
    """Goes through pip, so that its index, proxy and certificates apply."""
    listing, folder = scratch / "requirements.txt", scratch / "download"
    listing.write_text(f"{requirement} --hash=sha256:{sha256}\n")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation"]
    if index := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        command += ["--index-url", index]
    if subprocess.run([*command, "-r", listing, "-d", folder], stdout=sys.stderr).returncode:
        sys.exit(f"Could not download {requirement}. To build offline, set {offline_variable}.")
    return next(folder.iterdir())
