"""Decodes each part of a window in the language that is spoken there."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from transcribe.models.family import Hypothesis
from transcribe.pipeline.chunks import chunk_at, seconds_of
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.windows import Window

type Decode = Callable[[Window, Sequence[str]], Hypothesis]  # with the languages that are expected


def phrases_of(window: Window) -> list[slice]:
    """The spans whose languages are detected one by one. A short window has none."""
    whole = slice(0, len(window))
    return [phrase for phrase in _phrases(window, whole) if phrase != whole]


def by_language(
    window: Window, heard: Hypothesis, decode: Decode, language_before: Callable[[], str | None]
) -> list[tuple[Window, Hypothesis]]:
    """`language_before` waits for the window before this one, so it is called only in doubt."""
    if not (heard.language and heard.language_probabilities):
        return [(window, heard)]
    sure = THRESHOLDS.sure_language_probability
    spoken = {code for odds in heard.phrase_languages for code in odds if odds[code] >= sure}
    for first, second in pairwise(heard.phrase_languages):
        spoken |= {code for code in first if min(first[code], second[code]) > THRESHOLDS.likely_language_probability}
    if spoken - {heard.language}:
        languages = [max(sorted({*spoken, heard.language}), key=odds.__getitem__) for odds in heard.phrase_languages]
        phrases = phrases_of(window)
        changes = [at for at in range(1, len(phrases)) if languages[at] != languages[at - 1]]
        cuts = pairwise([0, *(phrases[at].start for at in changes), len(window)])
        parts = [(window[first:last], languages[at]) for at, (first, last) in zip([0, *changes], cuts, strict=True)]
        return [(part, decode(part, [language])) for part, language in parts]
    in_doubt = not spoken and heard.language_probabilities[heard.language] < sure and window.speech.any()
    if in_doubt and (before := language_before()) and before != heard.language:
        heard = decode(window, [before])
    return [(window, heard)]


def _phrases(window: Window, span: slice) -> Iterator[slice]:
    if span.stop - span.start > chunk_at(THRESHOLDS.max_phrase_seconds):
        for half in window.halves(span):
            yield from _phrases(window, half)
    elif seconds_of(window.speech[span]) >= THRESHOLDS.min_phrase_speech_seconds:
        yield span
