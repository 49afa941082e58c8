"""Prints the path of a folder with Silero's voice detector and its licence.

The makers' wheel requires torch, so its weights are taken here instead of depending on it.
"""

import os
import zipfile
from pathlib import Path

from fetching import cached, pip_download

VERSION = "6.3"
SHA256 = "4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90"
FILES = {
    "silero_vad/data/silero_vad_16k.safetensors": "silero.safetensors",
    f"silero_vad-{VERSION}.dist-info/licenses/LICENSE": "LICENSE.silero",
}


def unpack(scratch: Path) -> Path:
    variable = "TRANSCRIBE_SILERO_WHEEL"
    wheel = os.environ.get(variable) or pip_download(f"silero-vad=={VERSION}", SHA256, scratch, variable)
    folder = scratch / "silero"
    folder.mkdir()
    with zipfile.ZipFile(wheel) as archive:
        for member, name in FILES.items():
            (folder / name).write_bytes(archive.read(member))
    return folder


if __name__ == "__main__":
    print(cached(f"silero-{VERSION}", unpack).as_posix(), end="")
