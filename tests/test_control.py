"""Each recording has its own fate."""

import asyncio
import gzip
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest

from speech_data import GERMAN, SAMPLE, SAMPLE_TEXT, STORY, error_rate, samples_of
from transcribe import AudioError, OptionKeywords, Options, TranscribeError

LONG = np.tile(samples_of(STORY), 40)


def is_idle(model):
    """Once a short recording has been through, nothing else is left."""
    model.transcribe(SAMPLE)
    return not any(worker._decoding or worker._waiting for worker in model._engine.workers._each)


@pytest.mark.parametrize("container", [list, iter])
def test_closing_one_of_many_stops_no_other(tiny, container):
    firsts = []
    for job in tiny.transcribe_many(container([LONG, SAMPLE, LONG, SAMPLE])):
        with job:
            firsts.append(next(job).text if job.audio is LONG else job.result())
    assert ("chickens" in firsts[0], firsts) == (True, [firsts[0], tiny.transcribe(SAMPLE)] * 2)
    assert is_idle(tiny)


def test_a_file_that_raises_fails_alone(tiny):
    packed = gzip.compress(SAMPLE.read_bytes())
    before, broken, after = tiny.transcribe_many([GERMAN, gzip.GzipFile(fileobj=io.BytesIO(packed[:-5000])), SAMPLE])
    with pytest.raises(AudioError, match="ended before"):
        broken.result()
    assert "morning train" in broken.so_far().text
    assert [before.result(), after.result()] == [tiny.transcribe(GERMAN), tiny.transcribe(SAMPLE)]


@pytest.mark.parametrize(
    "start", [lambda model: model.segments(LONG), lambda model: next(model.transcribe_many([LONG]))]
)
def test_another_thread_can_close_a_job(tiny, start):
    job, begun = start(tiny), threading.Event()
    job.on_progress = lambda *_: begun.set()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(job.result)
        begun.wait()
        job.close()
        with pytest.raises(TranscribeError, match="stopped"):
            waiting.result()
    assert job.so_far().duration < LONG.size / 16000 / 2
    assert is_idle(tiny)


def test_asyncio_awaits_and_iterates_while_the_loop_goes_on(tiny):
    async def main():
        task, turns = asyncio.create_task(tiny.transcribe_async(SAMPLE)), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return turns, task.result(), [segment async for segment in tiny.segments(SAMPLE)]

    turns, result, segments = asyncio.run(main())
    assert (turns > 2, error_rate(SAMPLE_TEXT, result.text), tuple(segments)) == (True, 0, result.segments)


def test_cancelling_a_task_stops_its_work(tiny):
    job = tiny.segments(LONG)

    async def main():
        await anext(job)
        task = asyncio.ensure_future(job)
        await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    with pytest.raises(TranscribeError, match="stopped"):
        job.result()
    assert is_idle(tiny)


def test_every_option_has_a_type_in_a_call():
    assert list(OptionKeywords.__annotations__) == [field.name for field in fields(Options)]


@pytest.mark.slow
def test_mypy_catches_a_wrong_option(python, tmp_path):
    calls = ['language="de", beam_size=2', 'langauge="de"', 'task="summarise"', 'beam_size="2"']
    program = "import transcribe\n" + "".join(f'transcribe.load().transcribe("a", {call})\n' for call in calls)
    found = python("-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", "-c", program, cwd=tmp_path)
    assert [line.split(":")[1] for line in found.stdout.splitlines() if ": error:" in line] == ["3", "4", "5"]
