"""The smallest model family: one layer on a spectrogram, with a CTC head."""

from transcribe.plugin import FamilyOffer, hookimpl


@hookimpl
def transcribe_families() -> FamilyOffer:
    """This runs at every start, so the rest is named, and not imported."""
    return FamilyOffer(
        model_types=["tones"],
        convert="transcribe_tones.family:convert",
        load="transcribe_tones.family:Tones",
        short_names={"tones": "example/tones"},
        stages=["listen", "label"],
    )
