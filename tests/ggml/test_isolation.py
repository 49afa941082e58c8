"""Other wheels load their own ggml into the process, some of them globally."""

import re
import subprocess

import pytest

from speech_data import SAMPLE
from transcribe.files import compiled_files


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    """A libggml-base.so in which every function of ggml's aborts."""
    headers = "".join(path.read_text() for path in compiled_files("transcribe", "ggml/*/*.h"))
    names = set(re.findall(r"GGML_(?:BACKEND_)?API\b[^;(#]*?\b(\w+)\s*\(", headers)) - {"__declspec", "__attribute__"}
    assert {"ggml_init", "ggml_graph_compute", "quantize_row_q8_0_ref"} <= names
    library = tmp_path_factory.mktemp("impostor") / "libggml-base.so"
    source = "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in names)
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libggml-base.so", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def test_we_do_not_bind_to_a_ggml_that_was_loaded_first(python, impostor, tiny_file):
    program = f"""
import ctypes, transcribe
ctypes.CDLL({str(impostor)!r}, ctypes.RTLD_GLOBAL)
print(transcribe.load("tiny").transcribe({str(SAMPLE)!r}).text)"""
    assert "morning train" in python("-c", program).stdout


def test_a_ggml_that_is_loaded_later_cannot_bind_to_ours():
    libraries = [*compiled_files("transcribe", "*.so"), *compiled_files("transcribe_cpu", "*.so")]
    listing = subprocess.run(["nm", "-D", "--defined-only", *libraries], capture_output=True, text=True, check=True)
    exported = set(re.findall(r" [TDB] (\w+)", listing.stdout))
    assert "transcribe_ggml_init" in exported
    assert {name for name in exported if "transcribe_" not in name} == {"ggml_backend_init", "ggml_backend_score"}
