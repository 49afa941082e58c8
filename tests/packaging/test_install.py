import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate

pytestmark = pytest.mark.packaging


def test_the_wheels_are_small_and_carry_their_licences(wheelhouse):
    (core,), (cpu,) = (wheelhouse.glob(f"transcribe_{name}*.whl") for name in ("core", "cpu"))
    assert core.stat().st_size + cpu.stat().st_size < 15e6
    in_core, in_cpu = (" ".join(zipfile.ZipFile(wheel).namelist()) for wheel in (core, cpu))
    assert all(name in in_core for name in ("LICENSE.ggml", "LICENSE.silero", "libtranscribe-ggml"))
    assert "LICENSE.ggml" in in_cpu
    assert "libtranscribe-ggml" not in in_cpu
    assert "lib/backend-" not in in_core


def test_core_alone_says_what_to_install_and_with_the_cpu_wheel_it_transcribes(wheelhouse, new_environment):
    environment = new_environment()
    environment.install("transcribe-core", wheelhouse)
    assert environment.run("transcribe", "devices", "--json").stdout == "[]\n"
    assert "Install transcribe-cpu" in environment.run("transcribe", "devices").stderr
    assert "Install transcribe-cpu" in environment.run("transcribe", "-m", "tiny", SAMPLE).stderr
    environment.install("transcribe-cpu", wheelhouse)
    assert error_rate(SAMPLE_TEXT, environment.run("transcribe", "-m", "tiny", SAMPLE).stdout) == 0


def test_a_git_url_installs_without_asking_an_index_for_our_names(repository, new_environment, monkeypatch):
    # With the build inside pip's clone, and paths relative to it, ccache knows the sources again in the next run.
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build")
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
    environment = new_environment()
    log = environment.pip("install", "-vv", f"git+{repository.as_uri()}")
    assert "versions of pluggy" in log
    assert "versions of transcribe" not in log
    assert error_rate(SAMPLE_TEXT, environment.run("transcribe", "-m", "tiny", SAMPLE).stdout) == 0


@pytest.mark.skipif(sys.platform == "darwin", reason="it builds there")
def test_the_metal_sdist_is_whole_and_refuses_other_systems(repository, tmp_path):
    command = [sys.executable, "-m", "build", "--outdir", tmp_path, repository / "plugins/metal"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode
    assert "transcribe-metal runs on macOS only" in done.stdout
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"CMakeLists.txt", "cmake/transcribe-config.cmake", "src/transcribe_metal/system.py"} <= names
