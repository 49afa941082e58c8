"""What is decoded again, with a scripted model."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from transcribe import Options, Segment
from transcribe.models.family import Hypothesis
from transcribe.models.vad import CHUNK
from transcribe.pipeline.flow import Running
from transcribe.pipeline.listener import Listener
from transcribe.pipeline.speech import Chunk
from transcribe.pipeline.windows import Window

# Six sentences of four seconds, each ending in a pause. A sample's value tells its time.
SPEAKING = [at % 125 < 110 for at in range(750)]
WINDOW = Window.of(
    [Chunk(np.full(CHUNK, 0.5 + at / 1e4, np.float32), at * CHUNK, float(on), on) for at, on in enumerate(SPEAKING)]
)


def hypothesis(segments=(), language="en", sure=None, complete=True):
    odds = {} if sure is None else {"en": 1 - sure, "de": 1 - sure, language: sure}
    return Hypothesis(tuple(segments), language, odds, 0.0, complete, ())


def resolved(value):
    (future := Future()).set_result(value)
    return future


def listen(model, neighbours=()):
    """`model` gets the sentences that are in the audio, as segments. Returns the texts and each request's sentences."""
    requests = []

    def submit(samples, request):
        start = round((samples[0] - 0.5) * 1e4) * 0.032
        spans = {str(n): (4 * n - start, 4 * n + 3.5 - start) for n in range(6)}
        inside = [(text, span) for text, span in spans.items() if span[0] > -0.1 and span[1] < request.seconds + 0.1]
        requests.append("".join(text for text, _ in inside))
        return resolved(
            model([Segment(max(a, 0), b, " ".join([text] * 8), "en", 0.9) for text, (a, b) in inside], request)
        )

    listener = Listener(submit, Options())
    running = Running(listener.follow(listener.begin(WINDOW), [resolved(other) for other in neighbours]))
    running.advance()
    assert [round(s.start / 4) for s in running.segments] == [int(s.text[0]) for s in running.segments]
    return "".join(segment.text[0] for segment in running.segments), requests


def test_a_good_window_is_decoded_once():
    assert listen(lambda said, _: hypothesis(said)) == ("012345", ["012345"])


def test_after_an_early_end_only_the_rest_is_decoded_again():
    assert listen(lambda said, _: hypothesis(said[:4])) == ("012345", ["012345", "45"])


def test_a_sentence_that_was_skipped_is_decoded_alone():
    assert listen(lambda said, _: hypothesis(said[:2] + said[3:])) == ("012345", ["012345", "2"])


def test_a_window_that_loops_is_split_in_a_pause():
    texts, requests = listen(
        lambda said, _: hypothesis(said[:1], complete=False) if len(said) == 6 else hypothesis(said)
    )
    assert texts == "".join(requests[1:]) == "012345"
    assert len(requests) == 3


def test_a_model_that_always_fails_is_not_asked_for_ever():
    assert len(listen(lambda said, _: hypothesis())[1]) <= 7
    assert len(listen(lambda said, _: hypothesis(complete=False))[1]) < 40


def test_a_doubtful_language_gives_way_to_a_sure_neighbour():
    languages = []

    def model(said, request):
        languages.append(request.options.language or (*request.expected_languages, "de")[0])
        return hypothesis(said, languages[-1], sure=0.55)

    assert listen(model, [hypothesis([Segment(0, 1, "x", "en", 1)], "en", sure=0.99)])[0] == "012345"
    assert (languages[0], set(languages[1:])) == ("de", {"en"})


def test_a_few_words_stretched_over_a_window_are_decoded_again():
    stretched = hypothesis([Segment(0, 24, "Thank you.", "en", 0.9)])
    assert listen(lambda said, _: stretched if len(said) == 6 else hypothesis(said))[0] == "012345"


def test_doubtful_text_after_the_end_of_the_audio_is_dropped():
    assert listen(lambda said, _: hypothesis([*said, Segment(24, 24, "9 subscribers", "en", 0.3)]))[0] == "012345"


def test_a_doubtful_window_that_took_a_shortcut_is_decoded_again_without_it():
    def model(probability):
        def hear(segments, request):
            last = replace(segments[-1], probability=0.9 if request.exact else probability)
            return replace(hypothesis([*segments[:-1], last]), approximate=not request.exact)

        return hear

    assert listen(model(0.9)) == ("012345", ["012345"])
    assert listen(model(0.2)) == ("012345", ["012345"] * 2)
