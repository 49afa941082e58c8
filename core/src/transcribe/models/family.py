"""What the pipeline asks of a model family."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import OptionError, suggestion
from transcribe.ggml import Tensor
from transcribe.languages import CODES
from transcribe.models.words import Span
from transcribe.options import Options
from transcribe.results import Segment

SAMPLE_RATE = 16000

type Samples = NDArray[np.float32]


type Features = NDArray[np.float32]
type Encoding = Sequence[Tensor]  # valid until the next window is encoded


@dataclass(frozen=True)
class Request:
    """How one window is to be decoded. Times are in seconds from its start."""

    options: Options
    seconds: float  # of audio, without padding
    speech_end: float = 0  # speech is known to go on until this time
    sound_end: float = math.inf  # and there is none after this
    is_masked: bool = False  # most of it is sound in which the detector hears no speech, such as music
    expected_languages: tuple[str, ...] = ()  # detection strongly favours these
    phrases: tuple[Span, ...] = ()  # whose languages are to be detected one by one
    exact: bool = False  # no shortcut is to be taken


class Confidence(IntEnum):
    """A family's verdict on its own text, since each kind of model invents in its own way."""

    DOUBTFUL = 0
    PLAUSIBLE = 1
    SURE = 2  # enough to overrule a voice detector


@dataclass(frozen=True)
class Hypothesis:
    """What was heard in one window, with times from its start."""

    segments: tuple[Segment, ...]  # each with its words
    confidences: tuple[Confidence, ...]  # one for each segment
    tokens: tuple[int, ...]
    language: str | None  # None if the model does not say
    language_probabilities: Mapping[str, float] = field(default_factory=dict)  # if the language was detected
    phrase_languages: tuple[Mapping[str, float], ...] = ()  # the same for each phrase, if the model can tell
    suspects: tuple[Span, ...] = ()  # text that what is around it may have spoilt, and that is to be heard alone
    retry: Request | None = None  # the family's own remedy, if it sees that this attempt went wrong


class Decoder(Protocol):
    """Decodes windows together. Each has a slot, which holds all that is particular to it."""

    @property
    def capacity(self) -> int: ...

    def shrink(self) -> bool:
        """With no slot in use, gives up memory by having fewer slots. Returns False if there is only one."""

    def has_room(self, request: Request) -> bool: ...

    def admit(self, encoding: Encoding, request: Request) -> int:
        """Returns the slot."""

    def step(self) -> dict[int, Hypothesis]:
        """Advances every slot, and returns those that have finished."""

    def retire(self, slot: int) -> None:
        """Frees a slot, finished or not."""


class Family(Protocol):
    """`check` and `features` may be called from any thread. The rest belongs to the worker."""

    @property
    def window_seconds(self) -> float: ...

    @property
    def decoder(self) -> Decoder: ...

    def check(self, options: Options) -> None:
        """Raises OptionError for what this model cannot honour."""

    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        """`exact` forbids any shortcut."""

    def encode(self, features: Features) -> Encoding: ...


def check_language(language: str | None, known: Collection[str]) -> None:
    if known and language is not None and language not in known:
        meant = suggestion(language, [name for name, code in CODES.items() if code in known])
        raise OptionError(f'unknown language "{language}".{meant}\nThis model knows: {" ".join(sorted(known))}')


def decode_alone(decoder: Decoder, encoding: Encoding, request: Request) -> Hypothesis:
    """One window, with nothing of the pipeline around it."""
    slot = decoder.admit(encoding, request)
    while not (finished := decoder.step()):
        pass
    decoder.retire(slot)
    return finished[slot]
