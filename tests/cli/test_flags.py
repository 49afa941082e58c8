import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate, pcm, samples_of
from transcribe import Options

# Every flag of openai/whisper 20250625 that has a default, with that default.
WHISPERS_DEFAULTS = """
    --model turbo --device cpu --output_dir . --output_format all --verbose True --task transcribe --temperature 0
    --best_of 5 --beam_size 5 --patience None --length_penalty None --suppress_tokens -1 --carry_initial_prompt False
    --condition_on_previous_text True --fp16 True --temperature_increment_on_fallback 0.2
    --compression_ratio_threshold 2.4 --logprob_threshold -1.0 --no_speech_threshold 0.6 --word_timestamps False
    --prepend_punctuations "'“¿([{- --append_punctuations "'.。,，!！?？:：”)]}、 --highlight_words False
    --max_line_width None --max_line_count None --max_words_per_line None --threads 0 --clip_timestamps 0
    --hallucination_silence_threshold None
"""  # noqa: RUF001


def test_all_of_whispers_flags_at_their_defaults(main, parrot):
    assert main("a.flac", *WHISPERS_DEFAULTS.split()).status == 0
    assert parrot.options == Options(beam_size=5, word_timestamps=True)  # subtitles need the words
    assert "threads" not in parrot.loaded
    assert '"words": []' in Path("a.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("a.flac --word_timestamps True", {"word_timestamps": True}),
        ("--word_timestamps=True a.flac", {"word_timestamps": True}),
        ("--word-timestamps a.flac", {"word_timestamps": True}),
        ("--word_timestamps False a.flac", {}),
        ("a.flac --temperature 0.4", {"temperature": 0.4}),
        ("a.flac --temperature 0.4 --beam_size 5", {"temperature": 0.4}),
        ("a.flac --beam_size None", {}),
        ("a.flac --clip_timestamps 1,2.5", {"start": 1, "end": 2.5}),
        ("a.flac --lang German --beam=2", {"language": "de", "beam_size": 2}),
        ("a.flac --initial_prompt None", {"initial_prompt": "None"}),
        ("a.flac --initial_prompt --lang", {"initial_prompt": "--lang"}),
        ("-len --initial_prompt '' -- a.flac", {"language": "en", "initial_prompt": ""}),
    ],
)
def test_whispers_flags_are_honoured(main, parrot, arguments, options):
    assert main(*shlex.split(arguments)).status == 0
    assert (parrot.heard, parrot.options) == (["a.flac"], Options(**options))


def test_fp16_false_asks_for_float32(main, parrot):
    main("a.flac", "--fp16", "False")
    assert parrot.loaded["weights"] == "float32"


@pytest.mark.parametrize(
    "flags", ["--model_dir models", "--logprob_threshold -0.5", "--condition_on_previous_text True"]
)
def test_a_flag_that_has_nothing_to_steer_gets_a_warning(main, parrot, flags):
    done = main("a.flac", *flags.split())
    assert done.status == 0
    assert f"warning: {flags.split()[0].replace('_', '-')} has no effect" in done.err


@pytest.mark.parametrize(
    "flags",
    [
        "--suppress_tokens 1,2",
        "--patience 2",
        "--clip_timestamps 1,2,3,4",
        "--clip_timestamps 1 --end 3",
        "--fp16 False --weights int4",
        "--max_line_width 20",
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(main, parrot, flags):
    done = main("a.flac", *flags.split())
    assert (done.status, parrot.loaded) == (1, None)
    assert flags.split()[0].replace("_", "-") in done.err


@pytest.mark.parametrize(
    ("flags", "cues"),
    [
        ("--max_line_width 10", ["This is\na.flac on", "channel\nNone.", "The end."]),
        ("--max_line_width 17 --max_line_count 1", ["This is a.flac on", "channel None.", "The end."]),
        ("--max_words_per_line 4", ["This is a.flac on", "channel None.", "The end."]),
        ("--max_words_per_line 2 --highlight_words True", ["<u>This</u> is", "This <u>is</u>", "<u>a.flac</u> on"]),
    ],
)
def test_the_shape_of_subtitles(main, parrot, flags, cues):
    text = main("a.flac", "-f", "vtt", "--word_timestamps", "True", *flags.split()).out
    assert re.findall(r"--> \S+\n(.+?)\n\n", text, re.DOTALL)[:3] == cues


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("devces", "devices"),
        ("modles list", "models"),
        ("serv --port 0", "serve"),
        ("a.flac -f jsno", "json"),
        ("a.flac -o a.jsn", "json"),
        ("a.flac --weights flaot32", "float32"),
        ("a.flac -d vulcan", "vulkan"),
        ("a.flac --place mulmat=cpu", "mul_mat"),
        ("bench --op mulmat", "mul_mat"),
    ],
)
def test_a_slip_gets_a_suggestion(main, arguments, meant):
    done = main(*arguments.split())
    assert done.status
    assert f"Did you mean '{meant}'?" in done.err


def test_a_recording_may_be_named_like_a_command(main, parrot):
    Path("a.flac").rename("devces")
    assert (main("devces").status, parrot.heard) == (0, ["devces"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.flac --beam-size 99", "--beam-size must be"),
        ("a.flac --batch-size 0", "--batch-size must be"),
        ("a.flac --threads -1", "--threads must be"),
        ("a.flac --channel -1", "--channel must be"),
        ("a.flac --start 5 --end 3", "--end must come after"),
        ("a.flac -m tiny --alignment-heads 99", "--alignment-heads must be"),
        ("a.flac --weights beam_size", "unknown weights 'beam_size'"),
        ("a.flac -o beam_size.pdf", "cannot write beam_size.pdf"),
        ("live --sample-rate 1", "--sample-rate must be"),
        ("serve --port 0 --batch-size 0", "--batch-size must be"),
        ("live --microphone 1 --raw", "give either --microphone or --raw"),
        ("live --microphone 1 -", "give either --microphone or -"),
    ],
)
def test_errors_name_flags(main, tiny_file, arguments, message):
    assert main(*arguments.split()).err.startswith(f"error: {message}")


@pytest.fixture
def microphone(monkeypatch):
    """It says the sample, and ends."""
    opened = SimpleNamespace(settings=None)

    class RawInputStream:
        def __init__(self, *, device, callback, finished_callback, samplerate=None, **_):
            opened.settings, self.samplerate = (device, samplerate), samplerate or 16000
            callback(pcm(samples_of(SAMPLE).repeat(self.samplerate // 16000)), 0, None, self)
            finished_callback()

        input_overflow = False
        __enter__ = __exit__ = lambda *_: None

    module = SimpleNamespace(RawInputStream=RawInputStream, PortAudioError=OSError)
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return opened


def test_the_microphone_is_opened_at_the_given_rate(main, tiny_file, microphone):
    done = main("live", "-m", "tiny", "--microphone", "USB", "--sample-rate", 48000)
    assert microphone.settings == ("USB", 48000)
    assert error_rate(SAMPLE_TEXT, done.out) == 0
