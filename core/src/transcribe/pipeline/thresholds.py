"""Every number by which the pipeline judges audio or text. A family's own are with the family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Channels, compared by the correlation and the power of their spectra
    unrelated_correlation: float = 0.3
    bleed_correlation: float = 0.5
    separate_db: float = 8  # over every related channel, for speech to be a channel's own
    handover_db: float = 3  # by which a channel must be louder to take shared sound over
    own_power_db: float = 6  # over the other channel, for the power in a band to be its own
    own_power_share: float = 0.25  # of a channel, above which it is more than bleed
    better_mix_ratio: float = 1.2  # of speech found, for another mix to replace the usual one

    # Detection
    speech_start_probability: float = 0.5
    speech_stop_probability: float = 0.3
    clear_speech_probability: float = 0.9
    min_speech_seconds: float = 0.1
    syllable_seconds: float = 0.25
    unsteady_db: float = 6  # over a band's lowest level nearby
    unsteady_share: float = 0.35  # of a second, for sound to be more than clicks
    margin_before_seconds: float = 0.5  # kept around speech, so a pause of up to the two margins stays whole
    margin_after_seconds: float = 0.64

    # Packing
    earliest_cut_share: float = 0.6  # of a full window
    max_voice_lag_seconds: float = 120  # for which one channel's unfilled window may hold up the others' text

    # Languages
    max_phrase_seconds: float = 5  # taken to be in one language
    min_phrase_speech_seconds: float = 1.5
    min_lone_phrase_seconds: float = 2.5  # of speech, for a phrase in no clear language to be decoded alone
    sure_language_probability: float = 0.7
    likely_language_probability: float = 0.5  # which is enough in two phrases in a row

    # Accounting
    word_seconds: float = 0.6  # the longest that a word can last is this,
    letter_seconds: float = 0.08  # and this for each byte of its text
    min_word_seconds: float = 0.02
    word_slack_seconds: float = 0.3  # by which a word's times may be off
    max_pause_seconds: float = 2  # inside a segment
    max_timeless_words: int = 2  # in a row
    min_speech_share: float = 0.2  # of a segment, for the detector alone to vouch for it
    trace_seconds: float = 0.09  # of clear speech, which is enough under a plausible word or two
    sentence_words: int = 5  # for text to stand with nothing from the detector
    min_paced_share: float = 0.8  # of its words, whose lengths must then be possible ones
    min_masking_loudness: float = 0.2  # as a share of the window's, for sound to be able to hide speech
    min_retry_gain_letters: float = 4  # each weighed by its probability, for a retry to replace other words
    min_speech_gap_seconds: float = 0.6  # of speech without words, for a retry
    min_sound_gap_seconds: float = 1.5  # the same, of sound that the detector doubts
    min_translation_gap_seconds: float = 4  # a translation's words do not keep to the speaker's order
    retry_speech_seconds: float = 1.5  # under text that only a retry gave, unless the model is sure of it
    max_retry_share: float = 0.7  # of a window; a longer retry would go wrong in the same way, and is halved
    min_halved_seconds: float = 4
    max_retry_depth: int = 3

    # Live audio
    pass_seconds: float = 0.5  # of new speech between passes
    doubtful_pass_seconds: float = 2  # the same, of sound that the detector doubts
    settled_seconds: float = 0.8  # heard after a word before it can be final
    final_pause_seconds: float = 1  # after which all before it is final
    overdue_seconds: float = 4  # heard after a word, by which it is final without agreement
    context_seconds: float = 9  # the audio is cut back to about this,
    max_context_seconds: float = 14.5  # once it has grown to this
    forget_seconds: float = 5  # of silence, after which the audio before it is no help


THRESHOLDS = Thresholds()
