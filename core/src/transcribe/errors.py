"""The errors that we raise. Each message names the cause and, where there is one, the fix."""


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
