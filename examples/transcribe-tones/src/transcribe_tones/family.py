"""The converter and the model."""

import numpy as np

from transcribe.models import api

BANDS, FFT_SIZE, HOP = 64, 512, 640
MAX_FRAMES = 30 * api.SAMPLE_RATE // HOP + 1


def convert(checkpoint: api.Checkpoint) -> api.Conversion:
    with api.explained(checkpoint.folder, "Tones"):
        words = checkpoint.settings("config.json")["words"]
        tensors = api.Vocabulary.tensors([b"", *(f" {word}".encode() for word in words)])  # the blank is first
        for name, rows in (("hidden", BANDS), ("head", 1 + len(words))):
            tensors[f"{name}.weight"] = api.take_from(checkpoint.tensors, f"{name}.weight", rows, BANDS)
            tensors[f"{name}.bias"] = api.take_from(checkpoint.tensors, f"{name}.bias", rows)
        return api.Conversion("tones", {"tokens": 1 + len(words)}, tensors)


class Tones(api.Family):
    abilities = api.Abilities(languages=["en"])

    def __init__(self, file: api.ModelFile, runtime: api.Runtime) -> None:
        self._spectrogram = api.MelSpectrogram(api.htk_filters(BANDS, FFT_SIZE), np.hanning(FFT_SIZE), HOP)
        self._listen, label = (runtime.stage(name, shapes_vary=True) for name in ("listen", "label"))
        listen_weights, label_weights = api.Weights(file, self._listen), api.Weights(file, label)
        self._hidden = api.Linear.load(listen_weights, "hidden", BANDS, BANDS)
        tokens = file.config["tokens"]
        model = api.FrameModel(api.Vocabulary(file), tokens, 0, ["en"], BANDS, MAX_FRAMES, HOP / api.SAMPLE_RATE)
        self.decoder = api.CtcDecoder(
            api.Linear.load(label_weights, "head", BANDS, tokens), model, label_weights, label
        )
        listen_weights.load()
        label_weights.load()

    def features(self, samples: api.Samples, *, exact: bool = False) -> api.Features:
        """Each band's share of its frame."""
        power = self._spectrogram(np.pad(samples, FFT_SIZE // 2))
        shares: api.Features = power / (power.sum(axis=1, keepdims=True) + 1)
        return shares

    def encode(self, features: api.Features) -> api.Encoding:
        (hidden,) = self._listen.graphs.get(self._build, len(features)).run({"x": features})
        return [api.Frames(hidden, len(features))]

    def _build(self, frames: int) -> list[api.Tensor]:
        return [self._hidden(api.graph_input("x", (frames, BANDS))).relu()]
