"""The models that have short names."""

_OPENAI = ("tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en")
_OPENAI_LARGE = ("large-v2", "large-v3", "large-v3-turbo")
_DISTILLED = ("small.en", "medium.en", "large-v2", "large-v3", "large-v3.5")

DEFAULT_MODEL = "whisper-small"

REPOSITORIES = {
    **{f"whisper-{size}": f"openai/whisper-{size}" for size in (*_OPENAI, *_OPENAI_LARGE)},
    "whisper-large-v1": "openai/whisper-large",
    "whisper-large": "openai/whisper-large-v3",
    "whisper-turbo": "openai/whisper-large-v3-turbo",
    **{f"distil-{size}": f"distil-whisper/distil-{size}" for size in _DISTILLED},
    "parakeet-v3": "nvidia/parakeet-tdt-0.6b-v3",
}


def repository_for(name: str) -> str | None:
    """The hub id for a short name. "whisper-" may be left out."""
    return REPOSITORIES.get(name.lower()) or REPOSITORIES.get(f"whisper-{name.lower()}")


def short_names() -> list[str]:
    """In every spelling."""
    return [*REPOSITORIES, *(name.removeprefix("whisper-") for name in REPOSITORIES)]
