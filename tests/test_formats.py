import csv
import html
import io
import re
from dataclasses import replace
from functools import partial
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe import Result, Segment, Word, format_result
from transcribe.cues import width
from transcribe.options import CueLayout
from transcribe.results import join_text
from transcribe.word_cues import format_laid_out

TIME = r"(\d\d+):(\d\d):(\d\d)[,.](\d{3})"


def result_of(*segments):
    return Result("", "en", 0, segments)


def spoken(text, start=0.0, pace=0.3):
    words = tuple(Word(start + n * pace, start + (n + 1) * pace, word, 1) for n, word in enumerate(text.split()))
    return Segment(start, words[-1].end, text, "en", 1, words)


def cues_of(text):
    def milliseconds(hours, minutes, seconds, thousandths):
        return ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + int(thousandths)

    found = re.findall(rf"{TIME} --> {TIME}\n((?:.+\n)+)\n", text)
    return [(milliseconds(*cue[:4]), milliseconds(*cue[4:8]), cue[8].splitlines()) for cue in found]


def test_each_format_to_the_letter():
    result = result_of(spoken("Good morning to you, my friend.", start=3725.5))
    line = "Good morning to you, my friend."
    assert format_result(result, "txt") == f"{line}\n"
    assert format_result(result, "srt") == f"1\n01:02:05,500 --> 01:02:07,300\n{line}\n\n"
    assert format_result(result, "vtt") == f"WEBVTT\n\n01:02:05.500 --> 01:02:07.300\n{line}\n\n"
    assert format_result(result, "tsv") == f"start\tend\ttext\n3725500\t3727300\t{line}\n"


def test_cues_and_lines_break_at_punctuation():
    text = "We left early, long before the sun was up. Nobody saw us go at all, not even the old dog next door."
    assert [lines for _, _, lines in cues_of(format_result(result_of(spoken(text)), "srt"))] == [
        ["We left early, long before the sun was up."],
        ["Nobody saw us go at all,", "not even the old dog next door."],
    ]


def test_a_segment_that_ends_in_mid_sentence_leaves_no_orphan():
    result = result_of(spoken("It sounds different from the other"), spoken("one.", start=1.9))
    assert [lines for _, _, lines in cues_of(format_result(result, "srt"))] == [
        ["It sounds different from the other one."]
    ]


WORDS = st.sampled_from(["a", "word,", "stop.", "extraordinarily", "x" * 60, "東京", "です。", "R&D", "<b>", "-->"])


@st.composite
def transcripts(draw):
    segments, time = [], 0.0
    for texts in draw(st.lists(st.lists(WORDS, min_size=1, max_size=40), max_size=4)):
        words = []
        for text in texts:
            start = time + draw(st.sampled_from([0, 0, 0, 0.4, 5]))
            words.append(Word(start, time := start + draw(st.sampled_from([0, 0.1, 0.5, 9])), text, 1))
        timed = tuple(words) if draw(st.booleans()) else ()
        segments.append(Segment(words[0].start, time, join_text(texts), "en", 1, timed))
    return result_of(*segments)


@given(transcripts())
def test_cues_are_readable_and_lose_nothing(result):
    cues = [(a, b, list(map(html.unescape, lines))) for a, b, lines in cues_of(format_result(result, "vtt"))]
    assert all(
        0 < end - start <= 7000 and len(lines) <= 2 and max(map(width, lines)) <= 42 for start, end, lines in cues
    )
    assert all(before[1] <= after[0] for before, after in pairwise(cues))
    shown = "".join(line for _, _, lines in cues for line in lines)
    assert shown.replace(" ", "") == "".join(segment.text for segment in result.segments).replace(" ", "")
    assert not cues or cues[0][0] == round(1000 * result.segments[0].start)


@pytest.mark.parametrize("write", [format_result, partial(format_laid_out, layout=CueLayout())])
def test_two_channels_that_speak_at_once_keep_their_own_cues_and_times(write):
    long, brief = spoken("I was going to say that we could"), spoken("Yes", start=0.5)
    result = result_of(replace(long, channel=0), replace(brief, channel=1))
    first, second = cues_of(write(result, "srt"))
    assert (first, second[::2]) == ((0, round(1000 * long.end), [long.text]), (500, ["Yes"]))


def test_markup_stays_text():
    result = result_of(spoken(r"<i>a</i> & {\an8} --> b < c"))
    assert r"&lt;i&gt;a&lt;/i&gt; &amp; {\an8} --&gt; b &lt; c" in format_result(result, "vtt")
    (line,) = cues_of(format_result(result, "srt"))[0][2]
    assert not re.search(r"</?i>|\{\\|-->", line)
    assert line.replace("\u2060", "") == result.segments[0].text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", '"=1+1"', "\t=1+1", "a\t=1\n=2", '"unclosed'])
def test_a_spreadsheet_never_sees_a_formula(text):
    result = result_of(Segment(0, 1, text, "en", 1), Segment(1, 2, "next", "en", 1))
    _, (_, _, cell), last = csv.reader(io.StringIO(format_result(result, "tsv")), delimiter="\t")
    assert cell[0] not in "=+-@\t"
    assert cell.removeprefix("'") == " ".join(text.split())
    assert last[2] == "next"


def test_scripts_without_spaces_are_joined_without_them():
    assert join_text(["今日は。", "晴れ", "OK", "fine"]) == "今日は。晴れ OK fine"


@pytest.mark.parametrize(("format", "escaped"), [("srt", "<\u2060b>x"), ("vtt", "&lt;b&gt;x")])
def test_only_the_highlight_is_markup(format, escaped):
    result = result_of(spoken("<b>x so so"))
    shown = re.findall(r"--> \S+\n(.+)", format_laid_out(result, format, CueLayout(highlight_words=True)))
    assert shown == [f"<u>{escaped}</u> so so", f"{escaped} <u>so</u> so", f"{escaped} so <u>so</u>"]


def test_a_segment_without_word_times_is_not_left_out_of_a_layout():
    result = result_of(Segment(0, 2, "No times.", "en", 1), spoken("One two", start=3))
    cues = format_laid_out(result, "srt", CueLayout(max_words_per_line=1))
    assert re.findall(r"--> \S+\n(.+)", cues) == ["No times.", "One", "two"]
