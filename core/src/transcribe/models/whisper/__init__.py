"""OpenAI's Whisper, and the models that were distilled from it."""

from transcribe.plugin import FamilyOffer, hookimpl

PRIORITY = 1  # it is listed first
STAGES = ("encoder", "decoder")
SIZES = ("tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en")
LARGE_SIZES = ("large-v2", "large-v3", "large-v3-turbo")
DISTILLED_SIZES = ("small.en", "medium.en", "large-v2", "large-v3", "large-v3.5")


@hookimpl
def transcribe_families() -> FamilyOffer:
    openai = {size: f"openai/whisper-{size}" for size in (*SIZES, *LARGE_SIZES)}
    openai |= {"large-v1": "openai/whisper-large", "large": openai["large-v3"], "turbo": openai["large-v3-turbo"]}
    distilled = {f"distil-{size}": f"distil-whisper/distil-{size}" for size in DISTILLED_SIZES}
    return FamilyOffer(
        model_types=["whisper"],
        convert=f"{__name__}.convert:convert_checkpoint",
        load=f"{__name__}.family:Whisper",
        short_names={f"whisper-{size}": hub_id for size, hub_id in openai.items()} | distilled | openai,
        stages=STAGES,
    )
