"""Plugins that are compiled against the installed core, packed as wheels and installed with pip."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate
from transcribe.files import compiled_files

OFFER = """
from transcribe.plugin import compiled_backend, hookimpl

@hookimpl
def transcribe_backends():
    return compiled_backend(__name__)
"""
SOURCES = dict.fromkeys(["good", "accel", "nostart", "nofree", "abi", "missing"], OFFER)
SOURCES["raises"] = "raise ImportError('libfake.so.1 not found')"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Gives the environment in which the named plugins are installed."""
    work = tmp_path_factory.mktemp("plugins")
    package = compiled_files("transcribe", "abi.txt")[0].parent.parent
    project = Path(__file__).parent / "fake_backend"
    for arguments in (
        ["-S", project, "-B", work / "build", f"-Dtranscribe_DIR={package / 'cmake'}"],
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
    return lambda *names: {"PYTHONPATH": os.pathsep.join(str(work / name) for name in names)}


def test_each_broken_plugin_keeps_its_reason_and_harms_no_other(cli, installed):
    listed = {row["name"]: row for row in json.loads(cli("devices", "--json", env=installed(*SOURCES)).stdout)}
    usable = {name: row["kind"] for name, row in listed.items() if row["usable"]}
    assert usable == {"cpu": "cpu", "accel:0": "accel", "good:0": "gpu", "nofree:0": "gpu", "nostart:0": "gpu"}
    assert "libfake.so.1 not found" in listed["raises"]["reason"]
    assert "built for ABI 0123456789ab" in listed["abi"]["reason"]
    assert "no compiled library" in listed["missing"]["reason"]


def test_auto_transcribes_on_the_cpu_and_warns_once_for_each_broken_plugin(cli, installed):
    broken = ["abi", "missing", "raises", "nostart"]
    done = cli("-m", "tiny", SAMPLE, env=installed(*broken))
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0
    assert [line.split()[3].split(":")[0] for line in done.stderr.splitlines()] == broken
    assert "the card is on fire" in done.stderr


@pytest.mark.parametrize(("name", "cause"), [("nostart", "the card is on fire"), ("abi", "ABI"), ("raises", "libfake")])
def test_a_named_broken_plugin_is_an_error(cli, installed, name, cause):
    done = cli("-m", "tiny", "-d", name, SAMPLE, env=installed(name))
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f'error: device "{name}" is not available')
    assert cause in done.stderr


REPORT = f"""
import json, transcribe
model = transcribe.load("tiny", batch_size=1)
text = model.transcribe({str(SAMPLE)!r}).text
(graph,) = model._pipeline.worker._runtime.stages["encoder"].graphs.graphs()
print(json.dumps({{
    "text": text,
    "list": [device.name for device in model.plan.scheduler_list],
    "kind": model.plan.primary_kind.name,
    "packing": model.policies["encoder"].packing,
    "ops": sorted({{op for op, backend in graph.placement() if backend == 0}}),
}}))"""


@pytest.mark.parametrize(
    ("plugin", "device", "kind", "packing"),
    [("good", "auto", "OTHER_GPU", None), ("accel", "auto", "CPU", "packed-int8"), ("accel", "accel", "CPU", None)],
)
def test_a_good_plugin_shares_the_graph_with_the_cpu(python, installed, plugin, device, kind, packing):
    done = python("-c", REPORT, env=installed(plugin) | {"TRANSCRIBE_DEVICE": device})
    report = json.loads(done.stdout or pytest.fail(done.stderr))
    assert error_rate(SAMPLE_TEXT, report.pop("text")) == 0
    assert report == {"list": [f"{plugin}:0", "cpu"], "kind": kind, "packing": packing, "ops": ["MUL"]}


@pytest.mark.parametrize(
    "ending",
    ["model.close(); model.close()", "model.__enter__().__exit__()", "del model; gc.collect()", "atexit = True"],
)
def test_a_free_that_throws_is_logged_once_and_the_rest_still_run(python, installed, ending):
    program = f"import gc, sys, transcribe; model = transcribe.load('tiny'); {ending}; print('end', file=sys.stderr)"
    done = python("-c", program, env=installed("nofree", "accel"))
    freed = ["fake backend freed"] * 2 + ["could not free device nofree:0: the card will not let go"]
    assert done.returncode == 0
    assert done.stderr.splitlines() == (["end", *freed] if "atexit" in ending else [*freed, "end"])
