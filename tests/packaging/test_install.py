import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pytest

from speech_data import ROOT, SAMPLE, SAMPLE_TEXT, error_rate

pytestmark = pytest.mark.packaging

NEWEST_PYTHON = "3.15"
TEST_LIBRARIES = ["hypothesis", "jiwer", "pytest", "pytest-timeout"]
PORTABLE = ["ggml/test_graph.py", "ggml/test_tensor.py", "pipeline/test_audio.py", "test_formats.py", "test_model.py"]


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


@pytest.fixture(scope="module")
def on_newest_python(repository, new_environment):
    """An environment that was installed from a git URL, and what pip said."""
    environment = new_environment(NEWEST_PYTHON)
    with pytest.MonkeyPatch.context() as patch:
        # With the build inside pip's clone, and paths relative to it, ccache knows the sources again in the next run.
        patch.setenv("SKBUILD_BUILD_DIR", "build")
        patch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
        return environment, environment.pip("install", "--no-compile", "-vv", f"git+{repository.as_uri()}")


def test_a_git_url_installs_without_asking_an_index_for_our_names(on_newest_python):
    environment, log = on_newest_python
    assert "versions of pluggy" in log
    assert "versions of transcribe" not in log
    assert error_rate(SAMPLE_TEXT, environment.run("transcribe", "-m", "tiny", SAMPLE).stdout) == 0


def test_core_and_the_cpu_pass_their_tests_on_the_newest_python(on_newest_python):
    environment, _ = on_newest_python
    environment.pip("install", "--no-compile", "-c", ROOT / "requirements.lock", *TEST_LIBRARIES)
    done = environment.run("python", "-m", "pytest", "-m", "not slow", *(ROOT / "tests" / name for name in PORTABLE))
    assert done.returncode == 0, done.stdout
    assert f"Python {NEWEST_PYTHON}." in done.stdout


def test_on_the_newest_python_asking_for_qnn_names_the_python_to_use(on_newest_python, repository):
    environment, _ = on_newest_python
    refused = environment.run("transcribe", "-m", "tiny", "-d", "qnn", SAMPLE)
    assert (refused.returncode, refused.stderr.count("error:")) == (1, 1)
    assert f"transcribe-qnn needs an environment with Python 3.14, and this is {NEWEST_PYTHON}." in refused.stderr
    command = [sys.executable, "-m", "pip", "--python", environment.folder / "bin/python", "install", "--dry-run"]
    refused = subprocess.run([*command, f"{repository}[qnn]"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert re.search(r"'transcribe-qnn' requires a different Python: .* '==3\.14\.\*'", refused.stderr)


@pytest.mark.skipif(sys.platform == "darwin", reason="it builds there")
def test_the_metal_sdist_is_whole_and_refuses_other_systems(repository, tmp_path):
    command = [sys.executable, "-m", "build", "--outdir", tmp_path, repository / "plugins/metal"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode
    assert "transcribe-metal runs on macOS only" in done.stdout
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"CMakeLists.txt", "cmake/transcribe-config.cmake", "src/transcribe_metal/system.py"} <= names
