"""IBM's Granite Speech TurboCTC: a conformer with attention in blocks. It uses the public API alone."""

from transcribe.plugin import FamilyOffer, hookimpl


@hookimpl
def transcribe_families() -> FamilyOffer:
    return FamilyOffer(
        model_types=["granite_speech5_ctc"],
        convert=f"{__name__}.convert:convert_checkpoint",
        load=f"{__name__}.family:Granite",
        short_names={"granite-turbo": "ibm-granite/granite-speech-5.0-470m-turboctc"},
    )
