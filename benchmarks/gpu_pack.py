"""Packs this Python, our plugins and some models in build/gpu, for a GPU machine with no network and an older Python.

The Python must be one that can be moved, as uv's and conda-forge's can. Copy the checkout with the parts, and run:

    mkdir pack && cat build/gpu/part-* | tar -xzC pack
    pack/bin/python3 benchmarks/gpu.py --peer python3 --model pack/whisper-base.gguf

That machine needs PyTorch and transformers in the peer's Python, and CUDA 13's cuBLAS on the loader's path.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from transcribe.models.cache import open_model

ROOT = Path(__file__).resolve().parent.parent
PACK = ROOT / "build/gpu"
PART_SIZE = "60M"
UNUSED = shutil.ignore_patterns(
    "site-packages", "__pycache__", "test", "include", "share", "idlelib", "ensurepip", "*.a", "libtcl*", "libtk*"
)


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def wheel(name: str) -> Path:
    """Delete one from build/gpu to have it built again."""
    pattern = f"transcribe_{name}-*.whl"
    if not any(PACK.glob(pattern)):
        pip("wheel", "--no-deps", "--wheel-dir", PACK, ROOT / (name if name == "core" else f"plugins/{name}"))
    return next(PACK.glob(pattern))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--plugins", nargs="*", default=["cuda", "vulkan"])
    parser.add_argument("--models", nargs="*", default=["whisper-base"])
    args = parser.parse_args()
    os.environ.setdefault("TRANSCRIBE_CUDA_ARCHITECTURES", "90-real")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(sys.base_prefix, folder, symlinks=True, ignore=UNUSED, dirs_exist_ok=True)
        site = next(Path(folder).glob("lib/python3.*/os.py")).with_name("site-packages")
        install = ["install", "--no-compile", "--no-warn-conflicts", "--target", site]
        pip(*install, wheel("core"), "jiwer")
        pip(*install, "--no-deps", *map(wheel, ["cpu", *args.plugins]))
        for model in args.models:
            shutil.copy(open_model(model).path, Path(folder, f"{Path(model).name}.gguf"))
        for part in PACK.glob("part-*"):
            part.unlink()
        with subprocess.Popen(["tar", "-czC", folder, "."], stdout=subprocess.PIPE) as tar:
            subprocess.run(["split", "-db", PART_SIZE, "-", PACK / "part-"], stdin=tar.stdout, check=True)
    print(*sorted(PACK.glob("part-*")), sep="\n")
    sys.exit(tar.returncode)


if __name__ == "__main__":
    main()
