"""Plugins that are compiled against the installed core, packed as wheels and installed with pip."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from transcribe.plugin import cmake_folder

OFFER = """
import os
from dataclasses import replace
from transcribe.plugin import Unavailable, compiled_backend, hookimpl

@hookimpl
def transcribe_backends():
    if isinstance(offer := compiled_backend(__name__), Unavailable):
        return offer
    driver = repr([os.environ.get(f"FAKE_{name}") for name in ("FAULT", "TWO", "DRIVER")])
    return replace(offer, driver=driver, absent=os.environ.get("FAKE_ABSENT"))
"""
SOURCES = dict.fromkeys(["good", "accel", "abi", "missing"], OFFER)
SOURCES["raises"] = "raise ImportError('libfake.so.1 not found')"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Gives the environment in which the named plugins are installed, with the FAKE_* settings of fake.cpp."""
    work = tmp_path_factory.mktemp("plugins")
    project = Path(__file__).parent / "fake_backend"
    for arguments in (
        ["-S", project, "-B", work / "build", f"-Dtranscribe_DIR={cmake_folder()}"],
        ["--build", work / "build", "--parallel", "2"],
        ["--install", work / "build", "--prefix", work / "tree"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    (work / "tree/fake_abi/lib/abi.txt").write_text("0123456789ab")

    for name, source in SOURCES.items():
        module, wheel = f"fake_{name}", work / f"fake_{name}-1-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{module}/__init__.py", source)
            for file in (work / "tree" / module).glob("lib/*"):
                archive.write(file, file.relative_to(work / "tree"))
            for file, text in {
                "METADATA": f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n",
                "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                "entry_points.txt": f"[transcribe.backends]\n{name} = {module}\n",
                "RECORD": "",
            }.items():
                archive.writestr(f"{module}-1.dist-info/{file}", text)
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-index", "-t", work / name, wheel], check=True
        )

    def environment(*names, **settings):
        path = os.pathsep.join(str(work / name) for name in names)
        return {"PYTHONPATH": path} | {f"FAKE_{name.upper()}": str(value) for name, value in settings.items()}

    return environment
