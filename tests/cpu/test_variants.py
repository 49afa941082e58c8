import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate
from transcribe import ggml
from transcribe.files import compiled_files

pytestmark = pytest.mark.slow

RUNNABLE = [
    path.stem.removeprefix("backend-")
    for path in compiled_files("transcribe_cpu", "backend-*")
    if ggml.score(str(path))
]


@pytest.mark.parametrize("variant", RUNNABLE)
def test_each_variant_transcribes(cli, variant):
    env = {"TRANSCRIBE_CPU_VARIANT": variant}
    assert f"({variant})" in cli("devices", env=env).stdout
    assert error_rate(SAMPLE_TEXT, cli("-m", "tiny", SAMPLE, env=env).stdout) == 0


def test_an_unknown_variant_is_explained(cli):
    assert "Unset TRANSCRIBE_CPU_VARIANT" in cli("-m", "tiny", SAMPLE, env={"TRANSCRIBE_CPU_VARIANT": "mmx"}).stderr


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86")
@pytest.mark.parametrize(("processor", "variant"), [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_an_older_processor_opens_every_library_and_gets_one_that_it_can_run(processor, variant):
    # The extension is loaded alone, since NumPy may be set up for the real processor.
    program = """
import sys
sys.path.insert(0, sys.argv[1])
import _native
print(_native.list_devices(max(sys.argv[2:], key=_native.score))[0].description)"""
    arguments = [Path(ggml._native.__file__).parent, *compiled_files("transcribe_cpu", "backend-*")]
    command = ["qemu-x86_64", "-cpu", processor, sys.executable, "-c", program, *arguments]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith(f"({variant})\n")


@pytest.mark.parametrize("variant", RUNNABLE)
def test_each_variant_conforms(cli, variant):
    ops = [f"--op={op}" for op in ("mul_mat", "flash_attn_ext", "conv_2d_dw", "soft_max", "silu", "cpy", "model")]
    done = cli("check", "cpu", "--seed=0", *ops, env={"TRANSCRIBE_CPU_VARIANT": variant})
    assert done.stdout.endswith("Nothing is wrong.\n"), done.stdout
