"""A small Whisper with random weights, which needs no download."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from transcribe.backends.plan import CPU
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.conformance.trial import difference
from transcribe.ggml.dtypes import Shape
from transcribe.models.family import SAMPLE_RATE, Hypothesis, Request, decode_alone
from transcribe.models.model_file import LazyTensor, ModelFile, write_model
from transcribe.models.whisper.config import WhisperConfig
from transcribe.models.whisper.convert import convert
from transcribe.models.whisper.family import Whisper
from transcribe.options import Options

SEED = 33  # one at which no two tokens come near a tie, so that rounding cannot change the text
WIDTH, HIDDEN, BANDS, POSITIONS, LENGTH, TOKENS, LAYERS = 128, 256, 80, 100, 14, 256, 2
TOLERANCE = 0.08
OUTPUT = "proj_out.weight"
CONFIG = WhisperConfig(
    mel_bands=BANDS, width=WIDTH, heads=2, encoder_layers=LAYERS, encoder_hidden=HIDDEN, encoder_positions=POSITIONS,
    decoder_layers=LAYERS, decoder_hidden=HIDDEN, decoder_positions=LENGTH, vocabulary_size=TOKENS + POSITIONS + 12,
    end=TOKENS, start=TOKENS + 1, languages={"en": TOKENS + 2, "de": TOKENS + 3}, translate=TOKENS + 4,
    transcribe=TOKENS + 5, previous=TOKENS + 6, no_timestamps=TOKENS + 8,
    default_language=None, suppressed=[], alignment_heads=[[1, 0]],
)  # fmt: skip


def model_fault(device: str, threads: int, folder: Path) -> str | None:
    """Compares the device, with its own policy, to the CPU in float32."""
    file = write_small_model(folder / "model.gguf")
    (encoded, heard), (expected, reference) = (
        _run(file, Runtime(installed_plugins(), name, threads, weights, {"batch_size": 2}))
        for name, weights in ((device, "auto"), (CPU, "float32"))
    )
    if fault := difference(encoded, expected, TOLERANCE):
        return f"in the encoder, {fault}"
    return None if heard.tokens == reference.tokens else f"it gave the tokens {heard.tokens}, not {reference.tokens}"


def _run(file: ModelFile, runtime: Runtime) -> tuple[np.ndarray, Hypothesis]:
    with runtime.teardown:
        whisper = Whisper(file, runtime)
        time = np.arange(round(whisper.window_seconds * SAMPLE_RATE)) / SAMPLE_RATE
        encoding = whisper.encode(whisper.features(np.sin(9000 * time**2).astype(np.float32)))
        encoded = np.stack([pairs.numpy()[:, :POSITIONS] for pairs in encoding]).astype(np.float64)
        return encoded, decode_alone(whisper.decoder, encoding, Request(Options("en"), time[-1]))


def write_small_model(path: Path) -> ModelFile:
    random = np.random.RandomState(SEED)  # unlike a Generator's, its numbers never change with NumPy's version
    tensors = {}
    for name, shape in _shapes():
        is_table = "embed" in name or name == OUTPUT or len(shape) == 1
        values = random.standard_normal(shape) / (3 if is_table else np.sqrt(np.prod(shape[1:])))
        if name == OUTPUT:
            values[TOKENS:] = 0  # so that text goes on for as long as there is room
        tensors[name] = LazyTensor.of((values + name.endswith("norm.weight")).astype(np.float32))
    write_model(path, convert(CONFIG, tensors, [b" %d" % token for token in range(TOKENS)]), {"name": "random"})
    return ModelFile(path)


def _shapes() -> Iterator[tuple[str, Shape]]:
    """By the names that transformers uses."""
    layers: dict[str, Shape] = {"encoder.conv1": (WIDTH, BANDS, 3), "encoder.conv2": (WIDTH, WIDTH, 3)}
    for side, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        layers[f"{side}.layer_norm"] = (WIDTH,)
        for block in (f"{side}.layers.{n}" for n in range(LAYERS)):
            layers |= {f"{block}.fc1": (HIDDEN, WIDTH), f"{block}.fc2": (WIDTH, HIDDEN)}
            layers |= {f"{block}.{name}_layer_norm": (WIDTH,) for name in ("final", *attentions)}
            layers |= {
                f"{block}.{a}.{part}_proj": (WIDTH, WIDTH) for a in attentions for part in ("q", "k", "v", "out")
            }
    for name, shape in layers.items():
        yield from ((f"{name}.weight", shape), (f"{name}.bias", shape[:1]))
    yield "encoder.embed_positions.weight", (POSITIONS, WIDTH)
    yield "decoder.embed_positions.weight", (LENGTH, WIDTH)
    yield from ((name, (CONFIG.vocabulary_size, WIDTH)) for name in ("decoder.embed_tokens.weight", OUTPUT))
