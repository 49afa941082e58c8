"""Lays NVIDIA's wheels out as the toolkit that CMake expects, and prints the CMake settings for it."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

RELEASE = "75-real;80-real;86-real;89-real;90;100-real;120a-real;121a-real"  # 90 also leaves PTX for later cards
WITHOUT_A_CARD = "86"


def architectures() -> str:
    if asked := os.environ.get("TRANSCRIBE_CUDA_ARCHITECTURES"):
        return RELEASE if asked == "release" else asked
    if not shutil.which("nvidia-smi"):
        return WITHOUT_A_CARD
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True).stdout.replace(".", "").split()
    cards = sorted({int(card) for card in found if card.isdigit() and int(card) >= 75})
    return ";".join(f"{card}{'a' if card >= 120 else ''}-real" for card in cards) or WITHOUT_A_CARD


def lay_out(wheels: Path, root: Path) -> None:
    """The wheels lack the unversioned library names and the lib64 folder. nvcc looks for both from where it lies."""
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(wheels / "bin", root / "bin")
    (root / "lib").mkdir()
    for name, target in {"include": wheels / "include", "nvvm": wheels / "nvvm", "lib64": root / "lib"}.items():
        (root / name).symlink_to(target)
    for library in (wheels / "lib").glob("lib*"):
        for name in {library.name, library.name.partition(".so.")[0] + ".so" * (".so." in library.name)}:
            if not (root / "lib" / name).exists():
                (root / "lib" / name).symlink_to(library)


if __name__ == "__main__":
    root = Path(str(distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13")))
    if sys.platform == "linux":
        wheels, root = root, Path(sys.argv[1])
        lay_out(wheels, root)
    print(f'set(CUDAToolkit_ROOT "{root.as_posix()}")')
    print(f'set(CMAKE_CUDA_COMPILER "{root.as_posix()}/bin/nvcc${{CMAKE_EXECUTABLE_SUFFIX}}")')
    print(f'set(CMAKE_CUDA_ARCHITECTURES "{architectures()}")')
