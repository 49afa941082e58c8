"""What users install, built from the working tree and tried in clean environments."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from speech_data import ROOT, SAMPLE, SAMPLE_TEXT, error_rate

pytestmark = pytest.mark.packaging


def call(*command, **settings):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheelhouse(repository, tmp_path_factory):
    """Each wheel is built from its sdist, in isolation."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    for project in ("core", "plugins/cpu"):
        call(sys.executable, "-m", "build", "--outdir", folder, repository / project)
    call(sys.executable, "-m", "pip", "download", "-q", "--dest", folder, *folder.glob("transcribe_core*.whl"))
    return folder


@pytest.fixture
def environment(tmp_path):
    """Gives ways to install into a new environment, and to run its command with no compiler within reach."""
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    scripts = tmp_path / "env/bin"

    def install(*arguments):
        return call(sys.executable, "-m", "pip", "--python", scripts / "python", "install", *arguments)

    def transcribe(*arguments):
        settings = {"env": os.environ | {"PATH": str(scripts)}, "cwd": tmp_path, "capture_output": True, "text": True}
        return subprocess.run([scripts / "transcribe", *arguments], **settings)

    return install, transcribe


def test_the_wheels_are_small_and_carry_their_licences(wheelhouse):
    (core,), (cpu,) = (wheelhouse.glob(f"transcribe_{name}*.whl") for name in ("core", "cpu"))
    assert core.stat().st_size + cpu.stat().st_size < 15e6
    in_core, in_cpu = (" ".join(zipfile.ZipFile(wheel).namelist()) for wheel in (core, cpu))
    assert all(name in in_core for name in ("LICENSE.ggml", "LICENSE.silero", "libtranscribe-ggml"))
    assert "LICENSE.ggml" in in_cpu
    assert "libtranscribe-ggml" not in in_cpu
    assert "lib/backend-" not in in_core


def test_core_alone_says_what_to_install_and_with_the_cpu_wheel_it_transcribes(wheelhouse, environment):
    install, transcribe = environment
    install("--no-index", "--find-links", wheelhouse, "transcribe-core")
    assert transcribe("devices", "--json").stdout == "[]\n"
    assert "Install transcribe-cpu" in transcribe("devices").stderr
    assert "Install transcribe-cpu" in transcribe("-m", "tiny", SAMPLE).stderr
    install("--no-index", "--find-links", wheelhouse, "transcribe-cpu")
    assert error_rate(SAMPLE_TEXT, transcribe("-m", "tiny", SAMPLE).stdout) == 0


def test_a_git_url_installs_without_asking_an_index_for_our_names(repository, environment):
    install, transcribe = environment
    log = install("-vv", f"git+{repository.as_uri()}")
    assert "versions of pluggy" in log
    assert "versions of transcribe" not in log
    assert error_rate(SAMPLE_TEXT, transcribe("-m", "tiny", SAMPLE).stdout) == 0
