"""Builds the GPU plugins, checks them against the CPU, and times them beside transformers.

For a GPU machine without a network, first run this with --pack elsewhere, on the same version of Python. Then copy
the checkout with build/gpu, and run it there. That machine needs PyTorch for CUDA 13, whose cuBLAS is used.
Other arguments go to gpu_race.py.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACK = ROOT / "build/gpu"
LIMIT = 64 << 20
NEEDED = ["transformers", "pluggy", "importlib-metadata", "platformdirs", "gguf"]
LEFT_OUT = ["numpy", "hf_xet"]  # PyTorch's machines have the first, and nothing is downloaded


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def pack(plugins: list[str]) -> None:
    os.environ.setdefault("TRANSCRIBE_CUDA_ARCHITECTURES", "90-real")
    for name in ("core", "cpu", *plugins):
        if not any(PACK.glob(f"transcribe_{name}-*.whl")):
            pip("wheel", "--no-deps", "--wheel-dir", PACK, ROOT / (name if name == "core" else f"plugins/{name}"))
    if not any(PACK.glob("transformers-*.whl")):
        pip("download", "--dest", PACK, *NEEDED)
        for wheel in [wheel for name in LEFT_OUT for wheel in PACK.glob(f"{name}-*.whl")]:
            wheel.unlink()
    size = sum(wheel.stat().st_size for wheel in PACK.iterdir())
    print(f"{PACK} holds {size / 2**20:.0f} MiB. Delete a wheel there to have it built again.", flush=True)
    if size > LIMIT:
        sys.exit("That is over 64 MiB. Pack one plugin at a time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=["cuda", "vulkan"])
    parser.add_argument("--pack", action="store_true", help="only build")
    args, rest = parser.parse_known_args()
    pack([device.partition(":")[0] for device in args.devices])
    if not args.pack:
        with tempfile.TemporaryDirectory() as site:
            pip("install", "--no-index", "--no-deps", "--target", site, *PACK.glob("*.whl"))
            command = [sys.executable, Path(__file__).with_name("gpu_race.py"), *args.devices, *rest]
            env = os.environ | {"PYTHONPATH": site, "TRANSCRIBE_CACHE": f"{site}/cache", "HF_HUB_OFFLINE": "1"}
            sys.exit(subprocess.run(command, env=env).returncode)


if __name__ == "__main__":
    main()
