"""What the pipeline asks of a model family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import OptionError, suggestion
from transcribe.languages import CODES
from transcribe.models.words import Span
from transcribe.options import Options
from transcribe.results import Segment

SAMPLE_RATE = 16000

type Samples = NDArray[np.float32]


type Features = NDArray[np.float32]
type Encoding = Sequence[Any]  # what the family's decoder takes; a tensor is valid until the next window is encoded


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

    segments: tuple[Segment, ...]  # each with its words, if the family times words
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

    def room(self, request: Request) -> int:
        """How many more such windows it can take now."""

    def admit(self, encoding: Encoding, request: Request) -> int:
        """Returns the slot."""

    def step(self) -> dict[int, Hypothesis]:
        """Advances every slot, and returns those that have finished."""

    def retire(self, slot: int) -> None:
        """Frees a slot, finished or not."""


@dataclass(frozen=True)
class Abilities:
    languages: Collection[str] = ()  # with none, any is taken
    translation: bool = False
    prompts: bool = False
    beams: bool = False
    sampling: bool = False
    alignment_heads: bool = False
    word_times: bool = True  # if not, its segments have no words


# For each option: the ability that it needs, and what a model without that cannot do.
NEEDS = {
    "task": ("translation", "translate"),
    "initial_prompt": ("prompts", "take a prompt"),
    "beam_size": ("beams", "search with beams"),
    "temperature": ("sampling", "sample at a temperature"),
    "alignment_heads": ("alignment_heads", "take alignment heads"),
    "word_timestamps": ("word_times", "time words"),
}


class Family(ABC):
    """One loaded model. `check` and `features` may be called from any thread, and the rest belongs to the worker."""

    abilities = Abilities()
    window_seconds: float = 30
    encoder_batch = 1  # how many windows `encode_many` can take besides one
    decoder: Decoder

    def check(self, options: Options) -> None:
        """Raises OptionError for what this model cannot honour."""
        for name, (ability, action) in NEEDS.items():
            is_given = getattr(options, name) not in (getattr(Options, name), "")
            if is_given and not getattr(self.abilities, ability):
                raise OptionError(f"{type(self).__name__} cannot {action}. Leave out {name}, or use a Whisper model.")
        language, known = options.language, self.abilities.languages
        if known and language is not None and language not in known:
            meant = suggestion(language, [name for name, code in CODES.items() if code in known])
            raise OptionError(f'unknown language "{language}".{meant}\nThis model knows: {" ".join(sorted(known))}')

    @abstractmethod
    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        """`exact` forbids any shortcut."""

    @abstractmethod
    def encode(self, features: Features) -> Encoding: ...

    def encode_many(self, windows: Sequence[Features]) -> Sequence[Encoding]:
        """They have one shape."""
        return [self.encode(features) for features in windows]


def decode_alone(decoder: Decoder, encoding: Encoding, request: Request) -> Hypothesis:
    """One window, with nothing of the pipeline around it."""
    slot = decoder.admit(encoding, request)
    while not (finished := decoder.step()):
        pass
    decoder.retire(slot)
    return finished[slot]
