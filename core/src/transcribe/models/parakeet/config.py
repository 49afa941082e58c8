"""What a Parakeet model file says about itself."""

from dataclasses import dataclass

SECONDS_PER_FRAME = 0.08  # of the encoder's output
MOST_FRAMES = 375  # in a window
PATCH = 10  # what the first convolution sees of each point: 3 x 3 features, and a 1 for its bias


@dataclass(frozen=True)
class ParakeetConfig:
    mel_bands: int
    stem_channels: int
    width: int
    heads: int
    layers: int
    hidden: int
    kernel_size: int
    biased: bool  # whether the encoder's feed-forward and output projections have biases
    vocabulary_size: int  # with the blank
    blank: int
    languages: list[str]  # empty if the model does not say

    # These are for a transducer. A CTC model has no predictor, and only TDT has durations.
    durations: list[int]  # in frames
    predictor_width: int
    predictor_layers: int
    most_symbols: int  # on one frame

    @property
    def head_size(self) -> int:
        return self.width // self.heads
