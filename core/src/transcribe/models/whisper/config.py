"""What a Whisper model file says about itself."""

from dataclasses import dataclass

SECONDS_PER_POSITION = 0.02  # of the encoder's output, and of one timestamp token


@dataclass(frozen=True)
class WhisperConfig:
    mel_bands: int
    width: int
    heads: int
    encoder_layers: int
    encoder_hidden: int
    encoder_positions: int
    decoder_layers: int
    decoder_hidden: int
    decoder_positions: int
    vocabulary_size: int

    # Text tokens come first, then the end token, other special tokens, and after no_timestamps the timestamps.
    end: int
    start: int
    translate: int
    transcribe: int
    previous: int
    no_timestamps: int
    languages: dict[str, int]  # empty for a model of English alone
    default_language: str | None  # what a fine-tuned model was trained on
    suppressed: list[int]
    alignment_heads: list[list[int]]  # (layer, head) pairs

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def first_timestamp(self) -> int:
        return self.no_timestamps + 1
