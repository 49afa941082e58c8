"""Discovery, with plugins that are really installed."""

import json

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate

pytestmark = pytest.mark.slow


def test_each_broken_plugin_keeps_its_reason_and_harms_no_other(cli, installed):
    listed = {
        row["name"]: row
        for row in json.loads(
            cli("devices", "--json", env=installed("good", "accel", "abi", "missing", "raises")).stdout
        )
    }
    usable = {name: row["kind"] for name, row in listed.items() if row["usable"]}
    assert usable == {"cpu": "cpu", "accel:0": "accel", "good:0": "gpu"}
    assert "libfake.so.1 not found" in listed["raises"]["reason"]
    assert "built for ABI 0123456789ab" in listed["abi"]["reason"]
    assert "no compiled library" in listed["missing"]["reason"]


def test_auto_transcribes_on_the_cpu_and_warns_once_for_each_broken_plugin(cli, installed):
    broken = ["abi", "missing", "raises", "good"]
    done = cli("-m", "tiny", SAMPLE, env=installed(*broken, fault="start"))
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0
    *warnings, using = done.stderr.splitlines()
    assert [line.split()[3].split(":")[0] for line in warnings] == broken
    assert using.startswith("Using cpu: ")
    assert "the card is on fire" in done.stderr


@pytest.mark.parametrize(("name", "cause"), [("good", "the card is on fire"), ("abi", "ABI"), ("raises", "libfake")])
def test_a_named_broken_plugin_is_an_error(cli, installed, name, cause):
    done = cli("-m", "tiny", "-d", name, SAMPLE, env=installed(name, fault="start"))
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f'error: device "{name}" is not available')
    assert cause in done.stderr


REPORT = f"""
import json, transcribe
model = transcribe.load("tiny", batch_size=1)
text = model.transcribe({str(SAMPLE)!r}).text
(graph,) = model._runtime.stages["encoder"].graphs.graphs()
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
    assert report == {"list": [f"{plugin}:0", "cpu"], "kind": kind, "packing": packing, "ops": ["mul"]}


@pytest.mark.parametrize(
    "ending",
    ["model.close(); model.close()", "model.__enter__().__exit__()", "del model; gc.collect()", "atexit = True"],
)
def test_a_free_that_throws_is_logged_once_and_the_rest_still_run(python, installed, ending):
    program = f"import gc, sys, transcribe; model = transcribe.load('tiny'); {ending}; print('end', file=sys.stderr)"
    done = python("-c", program, env=installed("good", "accel", fault="free"))
    freed = ["fake backend freed"] * 2 + ["could not free device good:0: the card will not let go"]
    assert done.returncode == 0
    assert done.stderr.splitlines() == (["end", *freed] if "atexit" in ending else [*freed, "end"])
