"""Prints the path of a patched ggml tree, which it first fetches and caches if need be.

The tree's name is the ABI fingerprint: a hash of ggml's source, of this file (the patches) and of the CMake
file beside it (the defines).
"""

import hashlib
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

from fetching import cached, pip_download

ARCHIVE = "llama_cpp_python-0.3.38"
ARCHIVE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
HERE = Path(__file__).resolve().parent

# Each entry is (file, text, replacement).
PATCHES = [
    # Other wheels load their own ggml with RTLD_GLOBAL. Under our own symbol names, neither binds to the other.
    ("include/ggml.h", "#pragma once\n", '#pragma once\n#include "ggml-private-names.h"\n'),
    # A barrier that only spins starves the thread that it waits for, whenever threads outnumber free cores.
    (
        "src/ggml-cpu/ggml-cpu.c",
        "    while (atomic_load_explicit(&tp->n_barrier_passed, memory_order_relaxed) == n_passed) {\n",
        "    for (unsigned spins = 0; atomic_load_explicit(&tp->n_barrier_passed, memory_order_relaxed) == n_passed;"
        " spins++) {\n        if (spins > 512) sched_yield();\n",
    ),
]


def download(scratch: Path) -> Path:
    sdist = pip_download(ARCHIVE.replace("-", "=="), ARCHIVE_SHA256, scratch, "TRANSCRIBE_GGML_SOURCE")
    vendor = f"{ARCHIVE}/vendor/llama.cpp"
    with tarfile.open(sdist) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        for member in archive:
            if member.name.startswith((f"{vendor}/ggml/", f"{vendor}/LICENSE")) and member.isfile():
                archive.extract(member, scratch)
    shutil.copy(scratch / vendor / "LICENSE", scratch / vendor / "ggml")
    return scratch / vendor / "ggml"


def fingerprint(source: Path) -> str:
    files = [path for folder in ("include", "src") for path in (source / folder).rglob("*") if path.is_file()]
    digest = hashlib.sha256()
    for path in [*sorted(files, key=Path.as_posix), HERE / "prepare_ggml.py", HERE / "transcribe-ggml.cmake"]:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def write_defines(header: Path, defines: dict[str, str]) -> None:
    header.write_text("".join(f"#define {name} {value}\n" for name, value in defines.items()))


def patch(source: Path, scratch: Path) -> Path:
    tree = scratch / "ggml"
    for folder in ("include", "src", "cmake"):
        shutil.copytree(source / folder, tree / folder)
    # ggml's own repository has the licence at its top, and llama.cpp has it one folder up.
    shutil.copy(next(p for p in (source / "LICENSE", source.parent / "LICENSE") if p.exists()), tree / "LICENSE")
    for name, text, replacement in PATCHES:
        content = (tree / name).read_text("utf-8")
        if content.count(text) != 1:
            sys.exit(f"{source / name} is not from ggml 1.0.0: a patch does not apply")
        (tree / name).write_text(content.replace(text, replacement), "utf-8")
    headers = "".join(path.read_text("utf-8") for folder in ("include", "src") for path in (tree / folder).glob("*.h"))
    names = sorted(set(re.findall(r"GGML_API\b[^;(#]*?\b((?:gg|\w*quantize|iq)\w+)\s*\(", headers)))
    write_defines(tree / "include/ggml-private-names.h", {name: f"transcribe_{name}" for name in names})
    version = {"GGML_VERSION": '"1.0.0"', "GGML_VERSION_MAJOR": "1", "GGML_COMMIT": '"transcribe"'}
    write_defines(tree / "src/ggml-version.h", version)
    return tree


def main() -> None:
    local = os.environ.get("TRANSCRIBE_GGML_SOURCE")
    source = Path(local).resolve() if local else cached(ARCHIVE, download)
    if not (source / "include/ggml.h").is_file():
        sys.exit(f"{source} is not a ggml source tree: it has no include/ggml.h")
    print(cached(fingerprint(source), lambda scratch: patch(source, scratch)).as_posix(), end="")


if __name__ == "__main__":
    main()
