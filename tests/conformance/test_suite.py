"""The suite passes sound backends, and catches each kind of faulty one."""

import json
import re
import subprocess
import sys

import pytest

from transcribe import OptionError, TranscribeError
from transcribe.conformance.cases import CASES
from transcribe.conformance.references import DEFINITIONS
from transcribe.ggml import OPS
from transcribe.kit import write_backend

pytestmark = pytest.mark.slow

START = "void compute(ggml_tensor * node, int threads) {"
END = "for (auto & part : parts) part.get();"
FAULTS = {
    "#include <vector>": "#include <vector>\n#include <csignal>\n#include <string>\n#include <unistd.h>\n"
    '#define FAULT(name) (std::string(getenv("FAULT") ? getenv("FAULT") : "") == name)',
    "return static_cast<char *>(t->data) +": """if (FAULT("strides"))
        return static_cast<char *>(t->data) + (i1 + t->ne[1] * (i2 + t->ne[2] * i3)) * ggml_row_size(t->type, t->ne[0]);
        return static_cast<char *>(t->data) +""",
    START: START
    + """if (FAULT("crash")) std::raise(SIGSEGV);
    if (FAULT("hang")) sleep(300);
    if (FAULT("idle")) return;
    static void * volatile kept;
    if (FAULT("leak")) kept = malloc(100000);
    if (FAULT("files")) dup(2);""",
    END: END
    + """float * out = ggml_get_data_f32(node);
    if (FAULT("past")) out[ggml_nelements(node)] = 0;
    if (FAULT("before")) out[-1] = 0;
    if (FAULT("input")) ggml_get_data_f32(node->src[1])[0] += 1;
    if (FAULT("last")) out[ggml_nelements(node) - 1] *= -1;""",
}


@pytest.fixture(scope="module")
def check(cli, tmp_path_factory):
    """Checks the template's backend, with a fault put into it."""
    folder = write_backend("faulty", work := tmp_path_factory.mktemp("faulty"))
    source = (folder / "native/ops.cpp").read_text()
    for text, replacement in FAULTS.items():
        assert source.count(text) == 1
        source = source.replace(text, replacement)
    (folder / "native/ops.cpp").write_text(source)
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "-t", work / "site", folder]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def check(fault, *arguments):
        env = {"PYTHONPATH": str(work / "site"), "FAULT": fault, "TRANSCRIBE_CACHE": str(work / f"cache-{fault}")}
        return cli("check", "faulty", *arguments, env=env)

    return check


def test_the_cpu_conforms(conformance):
    assert (conformance.wrong, conformance.declined) == ((), 0)
    assert conformance.passed


def test_every_op_has_cases_and_a_reference():
    assert sorted(CASES) == sorted(DEFINITIONS) == list(OPS)


def test_without_a_fault_nothing_is_wrong(check):
    done = check("", "--op", "mul_mat", "--op", "add", "--op", "lifecycle", "--op", "model", "--seed", 1, "--json")
    counts = [(bool(row["passed"]), bool(row["declined"]), row["wrong"]) for row in json.loads(done.stdout)]
    assert counts == [(True, False, []), (False, True, []), (True, False, []), (True, False, [])]
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("fault", "op", "verdict"),
    [
        ("strides", "mul_mat", "padded.*not finite"),
        ("past", "mul_mat", "wrote 4 bytes outside its output"),
        ("before", "mul_mat", "the first at offset -4"),
        ("input", "mul_mat", "outside its output"),
        ("idle", "mul_mat", "not finite"),
        ("last", "mul_mat", "it gave .* for "),
        ("leak", "lifecycle", "leaks about .* bytes"),
        ("files", "lifecycle", "leaks about 1 open files"),
        ("idle", "model", "a small Whisper: "),
    ],
)
def test_a_fault_is_caught(check, fault, op, verdict):
    done = check(fault, "--op", op, "--seed", 1, "--json")
    assert done.returncode == 1
    assert re.search(verdict, "\n".join(json.loads(done.stdout)[0]["wrong"]))


@pytest.mark.parametrize(
    ("fault", "verdict"), [("crash", "it crashed (Segmentation fault)"), ("hang", "it hung for 4 s")]
)
def test_the_suite_outlives_the_backend(check, fault, verdict):
    done = check(fault, "--op", "mul_mat", "--op", "norm", "--timeout", 4)
    assert re.search(r"mul_mat +0 +0 +1\nnorm +0 +[1-9]", done.stdout)
    assert verdict in done.stdout


def test_the_printed_command_repeats_a_failure(check):
    first = check("strides", "--op", "mul_mat").stdout
    again = first.partition("To repeat this: transcribe check faulty:0")[2].split()
    assert check("strides", *again).stdout == first
    assert check("strides", "--op", "mul_mat", "--seed", 10**7).stdout.splitlines()[4:6] != first.splitlines()[4:6]


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["tpu"], "no plugin provides it"), (["cpu", "--op", "fft"], "unknown check")]
)
def test_wrong_arguments(cli, arguments, cause):
    done = cli("check", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize("name", ["", "../up", "Mine", "two words", 'a"b', "9lives", "cpu", "auto"])
def test_a_backend_cannot_have_just_any_name(name, tmp_path):
    with pytest.raises(OptionError):
        write_backend(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_new_backend_never_overwrites_a_folder(tmp_path):
    (source := write_backend("my-npu", tmp_path) / "src/transcribe_my_npu/__init__.py").write_text("mine")
    with pytest.raises(TranscribeError, match="exists"):
        write_backend("my-npu", tmp_path)
    assert source.read_text() == "mine"
