"""What users install, built from the working tree and tried in clean environments."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from speech_data import ROOT, STORY
from transcribe.files import cache_folder


def call(*command, **settings):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


def build_for_arm(project, folder):
    settings = {"SYSTEM_NAME": "Linux", "SYSTEM_PROCESSOR": "aarch64", "BUILD_TYPE": "Release"}
    settings |= {"C_COMPILER": "aarch64-linux-gnu-gcc", "CXX_COMPILER": "aarch64-linux-gnu-g++"}
    flags = [f"-DPython_EXECUTABLE={sys.executable}", *(f"-DCMAKE_{name}={value}" for name, value in settings.items())]
    call("cmake", "-G", "Ninja", "-S", project, "-B", folder, *flags)
    call("cmake", "--build", folder)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def build_wheel(repository, tmp_path_factory):
    """Builds a wheel from its sdist, in isolation. The same sources are not built twice."""

    def build_wheel(project):
        sources = call("git", "rev-parse", f"HEAD:{project}", "HEAD:core/cmake", cwd=repository)
        kept = cache_folder() / "test-wheels" / hashlib.sha256(f"{sources}{sys.version}".encode()).hexdigest()[:16]
        if not kept.exists():
            call(
                sys.executable,
                "-m",
                "build",
                "--outdir",
                made := tmp_path_factory.mktemp("wheel"),
                repository / project,
            )
            shutil.copytree(made, kept.with_suffix(".part"), dirs_exist_ok=True).rename(kept)
        return next(kept.glob("*.whl"))

    return build_wheel


@pytest.fixture(scope="session")
def wheelhouse(build_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    call(
        sys.executable, "-m", "pip", "download", "-q", "--dest", folder, build_wheel("core"), build_wheel("plugins/cpu")
    )
    return folder


@dataclass(frozen=True)
class Environment:
    folder: Path

    def pip(self, *arguments):
        return call(sys.executable, "-m", "pip", "--python", self.folder / "bin/python", *arguments)

    def install(self, name, *folders):
        self.pip("install", "--no-compile", "--no-index", *(f"--find-links={folder}" for folder in folders), name)

    def install_with_dependencies(self, wheel, wheelhouse):
        """First gathers a wheelhouse, so that the install itself asks no index."""
        self.pip("download", "-q", "--dest", self.folder / "wheels", wheel, *wheelhouse.glob("transcribe_*.whl"))
        self.install(wheel.name.partition("-")[0], self.folder / "wheels")

    def run(self, program, *arguments, **variables):
        """With no compiler within reach, and no library path."""
        env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
        env |= {"PATH": str(self.folder / "bin"), **variables}
        command = [self.folder / "bin" / program, *arguments]
        return subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True)

    def check(self, device):
        """The outcome of each conformance check, of which none is wrong."""
        done = self.run("transcribe", "check", device, "--seed", "0", "--json")
        outcomes = {outcome["check"]: outcome for outcome in json.loads(done.stdout or pytest.fail(done.stderr))}
        assert [fault for outcome in outcomes.values() for fault in outcome["wrong"]] == []
        return outcomes

    def compare_encoders(self, model, device, lengths):
        """On clips of these seconds: the worst error beside the CPU's, the declined ops, and the number of graphs."""
        program = Path(__file__).with_name("compare_encoders.py")
        done = self.run("python", program, model, device, STORY, *map(str, lengths))
        return json.loads(done.stdout.splitlines()[-1] if done.returncode == 0 else pytest.fail(done.stderr))


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory):
    def new_environment(python=sys.executable):
        """A version, such as 3.15, is downloaded if the machine lacks it."""
        call(
            sys.executable, "-m", "uv", "venv", "--quiet", "--python", python, folder := tmp_path_factory.mktemp("env")
        )
        return Environment(folder)

    return new_environment


@pytest.fixture(scope="session")
def with_vulkan(wheelhouse, build_wheel, new_environment):
    if not shutil.which("glslc") and not os.environ.get("CI"):
        pytest.skip("needs the Vulkan toolchain")
    environment = new_environment()
    environment.install("transcribe-vulkan", wheelhouse, build_wheel("plugins/vulkan").parent)
    return environment
