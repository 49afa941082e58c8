"""Pins, on compiled test backends that compute `mul` alone."""

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate, explained_ops

pytestmark = pytest.mark.slow


@pytest.fixture
def explain(cli, installed):
    def explain(plugins, *arguments, **variables):
        return cli("-m", "tiny", SAMPLE, "--explain", *arguments, env=installed(*plugins) | variables)

    return explain


@pytest.mark.parametrize(
    ("plugins", "arguments", "encoder", "decoder"),
    [
        (["good"], [], "good:0", "good:0"),
        (["good"], ["--place", "mul=cpu"], "cpu", "cpu"),
        (["good"], ["--place", "all=cpu", "--place", "decoder.mul=good"], "cpu", "good:0"),
        (["good"], ["-d", "cpu", "--place", "encoder=good"], "good:0", "cpu"),
        (["good"], ["--place", "encoder=not:good"], "cpu", "good:0"),
        (["accel"], ["-d", "cpu", "--place", "MUL=accel"], "accel:0", "accel:0"),
        # These two share a buffer type, where ggml would move a hinted node up to the first of them.
        (["good", "accel"], ["--place", "encoder.mul=accel,decoder.mul=not:good"], "accel:0", "accel:0"),
    ],
)
def test_an_op_runs_where_it_is_placed(explain, plugins, arguments, encoder, decoder):
    done = explain(plugins, *arguments)
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0, done.stderr
    ran = [explained_ops(done.stderr, stage)["mul"] for stage in ("encoder", "decoder", "vad")]
    assert ran == [{encoder}, {decoder}, {"cpu"}]


def test_matrices_that_are_placed_on_the_cpu_are_packed_for_it(explain):
    assert "packed-int8" not in explain(["good"]).stderr
    assert explain(["good"], "--place", "mul_mat=cpu").stderr.count("packed-int8") == 2


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (
            "mul_mat=good",
            "cannot honour mul_mat=good: in the encoder, mul_mat(f16[384, 240], f32[3000, 240]) is declined by good:0",
        ),
        ("all=good", "cannot honour all=good: in the encoder, pad("),
        ("mul=tpu", 'device "tpu" is not available'),
        ("mul=not:tpu", 'there is no device "tpu"'),
        ("fft=cpu", "cannot place 'fft'"),
        ("mul=", "must be placed on a device"),
        ("mul", "is not WHAT=DEVICE"),
        ("mul=cpu,mul=good", "placed twice"),
    ],
)
def test_a_rule_that_cannot_be_honoured_says_why(explain, rule, cause):
    done = explain(["good"], "--place", rule)
    assert done.returncode
    assert not done.stdout
    assert cause in done.stderr


def test_the_explanation_gives_reasons_splits_and_what_was_declined(explain):
    shown = " ".join(explain(["good", "abi"]).stderr.split())
    assert "good:0 taken for encoder, decoder: it is the first in the probe order" in shown
    assert "abi passed over: it was built for ABI" in shown
    assert "graph runs: 1; splits in each: 19" in shown
    assert "good:0 declined norm(f32[1500, 384])" in shown
    assert "good not opened" in " ".join(explain(["good"], "-d", "cpu").stderr.split())


def test_a_plugin_that_is_switched_off_is_not_imported_and_not_warned_of(explain):
    done = explain(["good", "raises"], TRANSCRIBE_DISABLE="good, raises")
    assert done.stderr.startswith("Using cpu")
    assert "libfake" not in done.stderr
    assert "it is switched off" in explain(["good"], "-d", "good", TRANSCRIBE_DISABLE="good").stderr
