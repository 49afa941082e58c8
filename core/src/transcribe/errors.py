"""The errors that we raise. Each message names the cause and, where there is one, the fix."""

from collections.abc import Collection


class TranscribeError(Exception):
    """The base of every error that we raise."""


class AudioError(TranscribeError):
    """The input cannot be read as audio."""


class ModelError(TranscribeError):
    """A model cannot be found, fetched or read."""


class DeviceError(TranscribeError):
    """A device is missing, does not start, or failed while it worked."""


class OptionError(TranscribeError, ValueError):
    """An option has a value that we, or this model, cannot honour."""


class PromptError(OptionError):
    """The initial prompt is too long."""

    def __init__(self, message: str, fitting: str = "") -> None:
        super().__init__(message)
        self.fitting = fitting  # as much of its end as the model takes


def suggestion(name: object, known: Collection[str]) -> str:
    """A question to put after a sentence, if `name` looks like a slip for a known one. Otherwise it is empty."""
    from difflib import get_close_matches

    close = get_close_matches(str(name).lower(), known, n=1, cutoff=0.7)
    return f" Did you mean {close[0]!r}?" if close else ""


def unknown_choice(kind: str, name: object, known: Collection[str]) -> str:
    return f"unknown {kind} {name!r}.{suggestion(name, known)} Choose from: {', '.join(known)}"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
