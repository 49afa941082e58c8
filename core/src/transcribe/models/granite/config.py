"""What a Granite model file says about itself."""

from dataclasses import dataclass

FFT_SIZE, WINDOW, HOP = 512, 400, 160
STACKED = 2  # frames of the spectrogram in each of the encoder's inputs
RANGE = 8  # powers of ten below the loudest value


@dataclass(frozen=True)
class GraniteConfig:
    mel_bands: int
    width: int
    heads: int
    head_size: int
    layers: int
    hidden: int
    convolution_hidden: int
    kernel_size: int
    block_size: int  # frames that attend to each other
    halving_layers: list[int]
    vocabulary_size: int  # with the blank
    blank: int
    languages: list[str]  # empty if the model does not say

    @property
    def input_width(self) -> int:
        """Each band has a level and a slope."""
        return 2 * STACKED * self.mel_bands

    @property
    def stride(self) -> int:
        """The encoder's inputs for each of its outputs."""
        return 1 << len(self.halving_layers)
