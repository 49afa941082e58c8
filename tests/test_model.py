import gc
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transcribe
from speech_data import GERMAN, ROOT, SAMPLE, SAMPLE_TEXT, STORY, error_rate, samples_of
from transcribe import AudioError, DeviceError, OptionError, TranscribeError
from transcribe.pipeline.worker import fair_place

FORK_WARNING = "ignore:This process:DeprecationWarning"  # has threads, which is what the tests of forking are about


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "transcribe-worker"}


def test_the_public_surface(tiny):
    result = tiny.transcribe(str(SAMPLE), language="English", word_timestamps=True)
    assert (error_rate(SAMPLE_TEXT, result.text), result.language) == (0, "en")
    assert 0 < result.segments[0].start == result.segments[0].words[0].start < result.segments[-1].end < result.duration
    assert tiny.plan.primary_kind is transcribe.BackendKind.CPU
    assert list(tiny.plan.scheduler_list) == [device for device in transcribe.devices() if device.name == "cpu"]
    assert all(getattr(transcribe, name) for name in transcribe.__all__)


def test_importing_and_asking_for_help_load_nothing_heavy(python):
    loaded = python("-X", "importtime", "-m", "transcribe", "--help").stderr
    assert "click" in loaded
    assert not {"numpy", "av", "pluggy"} & {line.rpartition("|")[2].strip() for line in loaded.splitlines()}


def test_segments_arrive_before_the_recording_has_been_read(tiny):
    reached = []
    with tiny.segments(np.tile(samples_of(STORY), 40)) as transcription:
        transcription.on_progress = lambda seconds, expected: reached.append(seconds / expected)
        assert "chickens" in next(transcription).text
        assert 0 < reached[-1] < 0.2
    assert error_rate(SAMPLE_TEXT, tiny.transcribe(SAMPLE).text) == 0
    assert not tiny._engine.family.decoder._slots


def test_many_recordings_share_batches_and_fail_alone(tiny, monkeypatch):
    decoder, sizes = tiny._engine.family.decoder, []
    step = decoder.step

    def counted_step():
        sizes.append(len(decoder._slots))
        if max(sizes) == 1:
            time.sleep(0.1)  # so that the first recording cannot be over before the last is read
        return step()

    monkeypatch.setattr(decoder, "step", counted_step)
    first, missing, last = tiny.transcribe_many([SAMPLE, "absent.wav", GERMAN])
    assert max(sizes) == 2
    with pytest.raises(AudioError, match=r"absent\.wav"):
        missing.result()
    assert [first.result(), last.result()] == [tiny.transcribe(SAMPLE), tiny.transcribe(GERMAN)]


def test_what_came_before_bad_samples_is_kept(tiny):
    transcription = tiny.segments(np.r_[samples_of(STORY), np.nan])
    with pytest.raises(AudioError, match="NaN"):
        transcription.result()
    assert "chickens" in transcription.so_far().text


def test_threads_share_a_model(tiny):
    jobs = [(SAMPLE, 1), (GERMAN, 3), (STORY, 1), (SAMPLE, 2)]
    alone = [tiny.transcribe(path, beam_size=beams) for path, beams in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: tiny.transcribe(job[0], beam_size=job[1]), jobs)) == alone


def test_closing_stops_work_with_an_error():
    model = transcribe.load("tiny")
    transcription = model.segments(np.tile(samples_of(STORY), 40))
    next(transcription)
    model.close()
    for call in (transcription.result, lambda: model.transcribe(SAMPLE)):
        with pytest.raises(TranscribeError, match="closed"):
            call()


def test_a_model_lives_as_long_as_its_work_and_no_longer():
    before = workers()
    transcription = transcribe.load("tiny").segments(SAMPLE)
    gc.collect()
    assert error_rate(SAMPLE_TEXT, transcription.result().text) == 0
    del transcription
    gc.collect()
    assert workers() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_a_model_raises_and_a_new_one_works(python):
    program = f"""
import gc, os, signal, sys, transcribe
model = transcribe.load("tiny")
gc.disable()  # so that the child inherits all the garbage
model.transcribe({str(SAMPLE)!r})
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
gc.collect()
try:
    model.transcribe({str(SAMPLE)!r})
except transcribe.TranscribeError as error:
    print(error, transcribe.load("tiny").transcribe({str(SAMPLE)!r}).text)"""
    done = python("-W", FORK_WARNING, "-c", program)
    assert done.returncode == 0
    assert "does not survive a fork" in done.stdout
    assert "morning train" in done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("work", ["model.segments(audio)", "model.stream([audio])"])
def test_work_that_was_under_way_at_a_fork_raises_in_the_child(python, work):
    program = f"""
import os, signal, sys, numpy, transcribe
from signals import read_samples
model, audio = transcribe.load("tiny"), numpy.tile(read_samples({str(STORY)!r}), 20)
next(work := {work})
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
try:
    list(work)
except transcribe.TranscribeError as error:
    print(error)"""
    done = python("-W", FORK_WARNING, "-c", program, env={"PYTHONPATH": str(ROOT / "benchmarks")})
    assert (done.returncode, "does not survive a fork" in done.stdout) == (0, True)


@pytest.mark.filterwarnings(FORK_WARNING)
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_model_can_be_sent_to_a_pool_of_processes(tiny, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(tiny.transcribe, [SAMPLE, GERMAN]) == [tiny.transcribe(SAMPLE), tiny.transcribe(GERMAN)]
        with pytest.raises(AudioError, match="absent"):
            pool.apply(tiny.transcribe, ["absent.wav"])


def test_a_temperature_samples(tiny):
    noisy = samples_of(GERMAN)
    assert len({tiny.transcribe(noisy, temperature=1).text for _ in range(4)}) > 1
    cold, greedy = (tiny.transcribe(SAMPLE, temperature=t) for t in (1e-6, 0))
    segments = tuple(replace(s, probability=pytest.approx(s.probability)) for s in greedy.segments)
    assert cold == replace(greedy, segments=segments)


@given(st.lists(st.sampled_from("abc"), max_size=20))
def test_callers_take_turns_and_keep_their_own_order(arrivals):
    queue = []
    for number, caller in enumerate(arrivals):
        queue.insert(fair_place([other for other, _ in queue], caller), (caller, number))
    turns = [sum(other == caller and earlier < number for other, earlier in queue) for caller, number in queue]
    assert turns == sorted(turns)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, 'unknown language "klingon"'),
        ({"language": "yue"}, "This model knows"),
        ({"task": "summarise"}, "unknown task"),
        ({"beam_size": 0}, "from 1 to 16"),
        ({"beam_size": None}, "beam_size"),
        ({"start": 5, "end": 5}, "must come after"),
        ({"start": float("nan")}, "seconds"),
        ({"initial_prompt": "word " * 300}, "too long"),
        ({"initial_prompt": "x" * 10**7}, "too long"),
        ({"patience": 0.5}, "unknown option 'patience'"),
        ({"langauge": "de"}, "Did you mean 'language'"),
        ({"task": "translation"}, "Did you mean 'translate'"),
        ({"temperature": float("nan")}, "from 0 to 1"),
        ({"temperature": 0.5, "beam_size": 2}, "cannot be used with beams"),
    ],
)
def test_wrong_options(tiny, options, cause):
    with pytest.raises(OptionError, match=cause):
        tiny.transcribe(SAMPLE, **options)


@pytest.mark.parametrize(
    ("name", "hint"),
    [("threds", "Did you mean 'threads'"), ("batchsize", "Did you mean 'batch_size'"), ("vad", "to model.transcribe")],
)
def test_a_wrong_argument_of_load_gets_a_hint(name, hint):
    with pytest.raises(OptionError, match=hint):
        transcribe.load(**{name: 2})


@pytest.mark.parametrize("spelling", ["de", "DE", "German", " german ", "de-AT", "de_CH"])
def test_spellings_of_a_language(spelling):
    assert transcribe.Options(language=spelling).language == "de"


def test_an_english_only_model_refuses_other_languages(english_file):
    with transcribe.load(english_file.path) as model:
        assert error_rate(SAMPLE_TEXT, model.transcribe(SAMPLE).text) == 0
        with pytest.raises(OptionError, match="only English"):
            model.transcribe(SAMPLE, language="de")


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"device": "tpu"}, DeviceError),
        ({"packing": "packed-nothing"}, DeviceError),
        ({"weights": "int3"}, OptionError),
        ({"batch_size": 0}, OptionError),
        ({"flash_attention": "no"}, OptionError),
        ({"compute_type": "int8"}, OptionError),
    ],
)
def test_wrong_settings_leave_nothing_running(settings, error):
    before = workers()
    with pytest.raises(error):
        transcribe.load("tiny", **settings)
    assert workers() == before
