"""What a Whisper model file says about itself."""

from dataclasses import dataclass

SECONDS_PER_POSITION = 0.02  # of the encoder's output, and of one timestamp token
ENGLISH, MULTILINGUAL, V3 = 51864, 51865, 51866  # vocabulary sizes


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
    tuned_to_translate: bool = False  # a fine-tune that names translation as its task

    @property
    def is_turbo(self) -> bool:
        """large-v3-turbo or a fine-tune of it: no other model has large-v3's encoder and four decoder layers."""
        return (self.encoder_layers, self.decoder_layers, self.vocabulary_size) == (32, 4, V3)

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def first_timestamp(self) -> int:
        return self.no_timestamps + 1
