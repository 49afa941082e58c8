import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import transcribe
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.ggml import Teardown
from transcribe.models.cache import open_model
from transcribe.models.whisper.family import Whisper

pytest_plugins = ["fake_plugins", "random_models", "wheels"]

# The same warnings are errors in the processes that tests start.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning,error::PendingDeprecationWarning,error::FutureWarning"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The two halves take about as long, and each has costly fixtures of its own."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("wheels" if item.get_closest_marker("packaging") else "source"))


@pytest.fixture(scope="session")
def tiny_folder():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "model.safetensors"]))


@pytest.fixture(scope="session")
def tiny_file():
    return open_model("whisper-tiny")


@pytest.fixture(scope="session")
def english_file():
    try:
        return open_model("whisper-tiny.en")
    except transcribe.ModelError as error:
        if "unknown model" not in str(error):
            raise
        pytest.skip("this mirror of the hub has no whisper-tiny.en")


@pytest.fixture(scope="session")
def tiny():
    with transcribe.load("whisper-tiny", device="cpu") as model:
        yield model


@pytest.fixture(scope="session")
def base():
    with transcribe.load("whisper-base", device="cpu") as model:
        yield model


@pytest.fixture
def teardown():
    with Teardown() as owner:
        yield owner


@pytest.fixture
def cpu(teardown):
    (device,) = [device for device in transcribe.devices() if device.name == "cpu"]
    return teardown.own(device.start(2), "the CPU")


@pytest.fixture
def open_runtime():
    opened = []

    def open_runtime(weights="auto", **policy):
        opened.append(Runtime(installed_plugins(), "cpu", 2, weights, policy))
        return opened[-1]

    yield open_runtime
    for runtime in opened:
        runtime.teardown.close()


@pytest.fixture
def open_whisper(open_runtime, tiny_file):
    """A family without the pipeline around it."""

    def open_whisper(weights="auto", file=tiny_file, **policy):
        runtime = open_runtime(weights, **policy)
        return Whisper(file, runtime), runtime

    return open_whisper


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSCRIBE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def python(tiny_file):
    """Runs this interpreter in a new process. whisper-tiny is fetched first, so no progress bar gets into stderr."""

    def python(*arguments, env=None, **settings):
        command = [sys.executable, *map(str, arguments)]
        settings = {"text": True, "encoding": "utf-8", "timeout": 300} | settings
        return subprocess.run(command, capture_output=True, env=os.environ | (env or {}), **settings)

    return python


@pytest.fixture(scope="session")
def cli(python):
    return lambda *arguments, **settings: python("-m", "transcribe", *arguments, **settings)
