import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import sys
import termios
from functools import partial

import numpy as np
import pytest
from websockets.sync.client import connect

from speech_data import GERMAN, SAMPLE, SAMPLE_TEXT, STORY, encode, error_rate, pcm, samples_of

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cli, tmp_path, tiny_file):
    return lambda *arguments, **settings: cli("-m", "tiny", *arguments, cwd=tmp_path, **settings)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_text_goes_to_stdout_and_the_device_to_stderr(run):
    done = run(SAMPLE)
    assert (error_rate(SAMPLE_TEXT, done.stdout), done.returncode) == (0, 0)
    assert re.fullmatch(r"Using cpu: .+\n", done.stderr)


def test_json_from_stdin_is_utf8_in_any_locale(run):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run("-", "-f", "json", "--word-timestamps", input=GERMAN.read_bytes(), text=False, encoding=None, env=env)
    result = json.loads(done.stdout)
    assert (list(result), result["language"]) == (["text", "language", "duration", "segments"], "de")
    assert list(result["segments"][0]["words"][0]) == ["start", "end", "text", "probability"]


def test_the_flags_of_openai_whisper(cli, tmp_path):
    flags = (
        "--model tiny --language English --task transcribe --output_format all --initial_prompt Trains. --beam_size 2"
    )
    assert cli(SAMPLE, *flags.split(), "--output_dir", tmp_path / "out").returncode == 0
    assert files_in(tmp_path / "out") == [f"sample.{format}" for format in ("json", "srt", "tsv", "txt", "vtt")]


def test_the_output_files_extension_chooses_the_format(run, tmp_path):
    run(SAMPLE, "-o", "talk.vtt")
    assert (tmp_path / "talk.vtt").read_text().startswith("WEBVTT\n\n00:00:00.")


def test_a_folder_with_a_bad_file_and_then_a_rerun(run, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in ("a.flac", "a.wav", "sub/b.flac", "voice memo", "._a.flac"):
        shutil.copy(SAMPLE, tmp_path / "in" / name)
    for name in ("broken.mp3", "notes.md", "cover.jpg"):
        (tmp_path / "in" / name).write_text("not audio")
    done = run("in", "-o", "out", "-f", "txt,srt")
    assert done.returncode == 1
    assert done.stderr.count("error:") == done.stderr.count("broken.mp3") == 1
    stems = ("a.flac", "a.wav", "sub/b", "voice memo")
    assert files_in(tmp_path / "out") == [f"{stem}.{format}" for stem in stems for format in ("srt", "txt")]

    (tmp_path / "in/broken.mp3").unlink()
    (tmp_path / "out/a.wav.txt").write_text("corrected")
    (tmp_path / "out/sub/b.srt").unlink()
    assert run("in", "-o", "out", "-f", "txt", "-f", "srt", "--skip-existing").returncode == 0
    assert (tmp_path / "out/a.wav.txt").read_text() == "corrected"
    assert "morning train" in (tmp_path / "out/sub/b.srt").read_text()


def test_several_results_on_stdout_name_their_inputs(run):
    assert run(SAMPLE, GERMAN).stdout.count("==> ") == 2
    lines = run(SAMPLE, GERMAN, "-f", "json").stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == [str(SAMPLE), str(GERMAN)]


def test_an_input_is_never_overwritten(run, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "talk.txt")
    (tmp_path / "link.txt").symlink_to("talk.txt")
    for output in ("talk.txt", "link.txt", "."):
        assert "would be overwritten" in run("talk.txt", "-o", output).stderr
    with (tmp_path / "talk.txt").open() as redirected:
        assert "would be overwritten" in run("-", "-o", "talk.txt", stdin=redirected).stderr
    assert (tmp_path / "talk.txt").read_bytes() == SAMPLE.read_bytes()


def test_a_pipe_as_the_output_is_written_to(run):
    assert "morning train" in run(SAMPLE, "-o", "/dev/stdout").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.wav"], "absent.wav: No such file"),
        (["empty.wav"], "it is empty"),
        (["words.wav"], "not audio"),
        (["nothing"], "no audio or video in nothing"),
        ([SAMPLE, "-m", "whisper-huge"], 'unknown model "whisper-huge"'),
        ([SAMPLE, "-m", "words.wav"], "words.wav is damaged"),
        ([SAMPLE, "-l", "elvish"], 'unknown language "elvish"'),
        ([SAMPLE, "-d", "tpu"], 'device "tpu" is not available: no plugin provides it'),
        ([SAMPLE, "--start", "1:00"], "before the start"),
        ([SAMPLE, "-o", "words.wav/out.txt"], "cannot write"),
        ([SAMPLE, GERMAN, "-o", "both.txt"], "cannot share"),
        ([SAMPLE, "-f", "srt,vtt"], "cannot share stdout"),
    ],
)
def test_a_failure_is_one_message_with_its_cause(run, tmp_path, arguments, cause):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "words.wav").write_text("some words " * 50)
    (tmp_path / "nothing").mkdir()
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) <= 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_closed_terminal_keeps_what_was_done(tmp_path, tiny_file, number):
    encode(tmp_path / "long.wav", np.tile(samples_of(STORY), 60), codec="pcm_u8")
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    process = subprocess.Popen(
        [sys.executable, "-m", "transcribe", "-m", "tiny", "long.wav", "-o", ".", "-f", "srt,vtt"],
        cwd=tmp_path,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background shell or nohup ignores it
    )
    os.close(terminal)
    shown = b""
    while not any(b" %d%%|" % percent in shown for percent in range(5, 50)):
        shown += os.read(screen, 4096)
    process.send_signal(number)
    if number == signal.SIGHUP:
        os.close(screen)
    assert process.wait() == 128 + number
    assert b"Using cpu" in shown
    assert b" left" in shown
    assert files_in(tmp_path) == ["long.partial.srt", "long.partial.vtt", "long.wav"]
    assert "chickens" in (tmp_path / "long.partial.srt").read_text()


def test_sigterm_makes_live_text_final(tiny_file):
    command = [sys.executable, "-m", "transcribe", "live", "-m", "tiny", "-f", "json", "--raw"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(pcm(samples_of(SAMPLE)[:32000]))
        process.stdin.flush()
        while not json.loads(process.stdout.readline())["text"]:
            pass
        process.terminate()
        finals = [update for update in map(json.loads, process.stdout) if update["final"]]
        assert (process.wait(), bool(finals)) == (0, True)


def test_sighup_stops_the_server_in_good_order(tiny_file):
    command = [sys.executable, "-m", "transcribe", "serve", "-m", "tiny", "--port", "0"]
    restore = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        address = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
        with connect(f"{address.replace('http', 'ws')}/v1/audio/live", proxy=None) as live:
            process.send_signal(signal.SIGHUP)
            assert json.loads(list(live)[-1]) == {"type": "done"}
        assert process.stderr.read() == ""


def test_models_are_fetched_listed_and_removed(cli, empty_cache):
    assert cli("models").stdout == ""
    path = cli("models", "fetch", "tiny").stdout.strip()
    assert cli("models", "list").stdout.split() == ["whisper-tiny", "78", "MB", path]
    assert cli("models", "remove", "whisper-tiny").returncode == 0
    assert not os.path.exists(path)
    assert "is not in the cache" in cli("models", "remove", "whisper-tiny").stderr
