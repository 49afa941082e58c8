"""Prints the path of a copy of one of ggml's backends, with a plugin's own patches applied.

Usage: prepare_backend.py GGML_TREE BACKEND[+OTHER...] [PATCHES], where PATCHES is a Python file that defines a list
`PATCHES` of (glob, regular expression, replacement) and, optionally, a list `REMOVED` of globs.
"""

import hashlib
import re
import runpy
import shutil
import sys
from pathlib import Path

from fetching import cached


def main(source: Path, backend: str, patches: Path | None) -> None:
    kept = [f"ggml-{name}" for name in backend.split("+")]

    def make(scratch: Path) -> Path:
        tree, folder = scratch / "ggml", scratch / "ggml/src" / kept[0]
        shutil.copytree(source, tree, ignore=lambda at, names: _other_backends(Path(at), names, kept))
        changes = runpy.run_path(str(patches)) if patches else {}
        for glob in changes.get("REMOVED", ()):
            for path in folder.glob(glob):
                path.unlink()
        for glob, pattern, replacement in changes.get("PATCHES", ()):
            results = {path: re.subn(pattern, replacement, path.read_text("utf-8")) for path in folder.glob(glob)}
            if not any(count for _, count in results.values()):
                sys.exit(f"The patch {pattern!r} does not apply to {glob} in {source}")
            for path, (text, _) in results.items():
                path.write_text(text, "utf-8")
        return tree

    digest = hashlib.sha256(patches.read_bytes() if patches else b"").hexdigest()[:8]
    print(cached(f"{source.name}-{backend}-{digest}", make).as_posix(), end="")


def _other_backends(at: Path, names: list[str], kept: list[str]) -> list[str]:
    return [name for name in names if at.name == "src" and (at / name).is_dir() and name not in kept]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]) if sys.argv[3:] else None)
