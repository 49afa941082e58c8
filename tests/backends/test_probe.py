"""Bad drivers and small memories, with a compiled backend that really has them."""

import json

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, STORY, error_rate

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash-listing", "crashed (Segmentation fault) while it listed its devices"),
        ("hang-listing", "hung for 8 s while it listed its devices"),
        ("crash-computing", "crashed (Segmentation fault) in a self-test"),
        ("hang-computing", "hung for 8 s in a self-test"),
        ("garbage", "computed wrong numbers"),
    ],
)
def test_a_bad_driver_is_passed_over_with_its_reason(cli, installed, fault, cause):
    done = cli("-m", "tiny", SAMPLE, env=installed("good", fault=fault) | {"TRANSCRIBE_PROBE_SECONDS": "8"})
    warning, using = done.stderr.splitlines()
    assert cause in warning
    assert using.startswith("Using cpu")
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0


def test_a_card_that_crashes_does_not_cost_the_next_one(cli, installed):
    listed = json.loads(cli("devices", "--json", env=installed("good", fault="crash-computing", two=1)).stdout)
    assert [(row["name"], row["usable"]) for row in listed] == [("good:0", False), ("good:1", True), ("cpu", True)]


def test_a_pass_is_kept_until_the_driver_changes_and_a_failure_is_not(cli, installed, empty_cache, tmp_path):
    def probes_so_far(**settings):
        cli("devices", env=installed("good", log=tmp_path / "starts", **settings))
        return (tmp_path / "starts").stat().st_size

    assert [probes_so_far(driver=version) for version in (1, 1, 2, 2)] == [1, 1, 2, 2]
    assert [probes_so_far(fault="garbage") for _ in range(2)] == [3, 4]
    for kept in empty_cache.glob("probes/*"):
        kept.write_text("[{")
    assert probes_so_far(driver=2) == 5


def test_a_plugin_without_its_hardware_is_not_even_opened_unless_named(cli, installed):
    env = installed("good", absent="there is no card", fault="crash-listing")
    assert "warning: passing over good: there is no card" in cli("-m", "tiny", SAMPLE, env=env).stderr
    assert "crashed" in cli("-m", "tiny", "-d", "good", SAMPLE, env=env).stderr


REPORT = f"""
import sys, transcribe
model = transcribe.load("tiny", device="good")
(text,) = {{job.result().text for job in model.transcribe_many([{str(STORY)!r}] * int(sys.argv[1]), end=8.3)}}
print(model._engine.family.decoder.capacity, text)"""


@pytest.mark.parametrize(
    ("memory", "clips", "slots", "warnings"),
    [
        ({"free": 100}, 1, 5, 0),
        ({"largest": 120}, 1, 64, 0),
        ({"largest": 120}, 16, 8, 3),
        ({"free": 200, "fault": "memory-once"}, 1, 5, 1),
    ],
)
def test_the_batch_follows_free_memory_and_shrinks_when_it_runs_out(python, installed, memory, clips, slots, warnings):
    done = python("-c", REPORT, str(clips), env=installed("good", **memory))  # a slot of whisper-tiny takes 11.8 MB
    assert done.stdout.startswith(f"{slots} My neighbor keeps three chickens"), done.stderr
    assert done.stderr.count("good:0 ran out of memory") == warnings


def test_a_model_that_cannot_fit_is_one_error(cli, installed):
    done = cli("-m", "tiny", "-d", "good", SAMPLE, env=installed("good", largest=10))
    assert 'error: "tiny" does not fit in memory' in done.stderr
