"""Checks devices against the CPU and times them beside transformers, with random weights and a fixed token count.

Both sides are timed from samples to tokens. Voice detection is left out, since noise would not pass it.
One extra round comes first, in which graphs are built and compiled.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from parity import ours, relative_error
from timing import fastest
from transcribe import Options, TranscribeError
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.backends.threads import choose_threads
from transcribe.models.cache import open_model
from transcribe.models.family import Request
from transcribe.models.whisper.family import Whisper
from transcribe.pipeline.worker import Worker

SHAPES = {"turbo": (1280, 32, 4, 128), "tiny": (384, 4, 4, 80)}  # width, encoder layers, decoder layers, mel bands
END, PROMPT = 50257, [50258, 50259, 50360]
SPECIAL = {"endoftext": END, "startoftranscript": 50258, "en": 50259, "translate": 50359, "transcribe": 50360}
SPECIAL |= {"startofprev": 50362, "notimestamps": 50364}
OPTIONS = Options(language="en")
TOLERANCE = 0.02


def random_model(folder: Path, shape: str, tokens: int) -> transformers.WhisperForConditionalGeneration:
    """It never ends a window or loops, and it has room for exactly `tokens` tokens after the prompt."""
    width, encoder_layers, decoder_layers, bands = SHAPES[shape]
    config = transformers.WhisperConfig(
        vocab_size=51866, num_mel_bins=bands, d_model=width, max_target_positions=len(PROMPT) + tokens - 1,
        encoder_layers=encoder_layers, encoder_attention_heads=width // 64, encoder_ffn_dim=4 * width,
        decoder_layers=decoder_layers, decoder_attention_heads=width // 64, decoder_ffn_dim=4 * width,
        tie_word_embeddings=False,
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.WhisperForConditionalGeneration(config)
    with torch.no_grad():
        model.model.decoder.embed_positions.weight.normal_()
        model.proj_out.weight.normal_(std=4 / width**0.5)[END:] = 0
    model.half().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({f"t{token}": token for token in range(END)}))
    (folder / "added_tokens.json").write_text(json.dumps({f"<|{name}|>": token for name, token in SPECIAL.items()}))
    return model.eval()


def time_ours(family: Whisper, runtime: Runtime, windows: np.ndarray, args: argparse.Namespace) -> float:
    worker = Worker(family, runtime)

    def work() -> None:
        futures = [worker.submit(family.features(window), Request(OPTIONS, 30)) for window in windows]
        if (counts := {len(future.result().tokens) for future in futures}) != {args.tokens}:
            sys.exit(f"windows ended after {counts} tokens, so the race would not be fair")

    try:
        return fastest(work, 1 + args.rounds)
    finally:
        worker.stop()


def time_transformers(model: torch.nn.Module, windows: np.ndarray, args: argparse.Namespace) -> float:
    """fp16, SDPA, batched, with features on the GPU and a compiled step on a static cache."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = model.to(device, torch.float16 if device == "cuda" else torch.float32)
    extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    if device == "cuda":
        model.model.encoder.compile()
    settings = {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens, "cache_implementation": "static"}

    def work() -> None:
        for batch in np.array_split(windows, -(-len(windows) // args.batch_size)):
            features = extractor(list(batch), sampling_rate=16000, return_tensors="pt", device=device).input_features
            prompt = torch.tensor([PROMPT] * len(batch), device=device)
            tokens = transformers.GenerationMixin.generate(
                model, features.to(device, model.dtype), decoder_input_ids=prompt, **settings
            ).cpu()
            assert tokens.shape == (len(batch), len(PROMPT) + args.tokens)

    return fastest(work, 1 + args.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--shape", choices=SHAPES, default="turbo")
    for name, default in {"windows": 128, "tokens": 100, "batch-size": 64, "rounds": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    windows = np.random.default_rng(0).normal(0, 0.1, (args.windows, 30 * 16000)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model = random_model(Path(folder), args.shape, args.tokens)
        file = open_model(folder)

    def start(device: str, weights: str, slots: int) -> tuple[Whisper, Runtime]:
        runtime = Runtime(installed_plugins(), device, choose_threads(None), weights, {"batch_size": slots})
        return Whisper(file, runtime), runtime

    family, runtime = start("cpu", "float32", 1)
    with runtime.teardown:
        exact = ours(family, runtime, windows[0], OPTIONS)
    times, failed = {}, False
    for device in args.devices:
        try:
            family, runtime = start(device, "auto", args.batch_size)
        except TranscribeError as error:
            print(error)
            failed = True
            continue
        outcome = ours(family, runtime, windows[0], OPTIONS)
        error, same = relative_error(outcome.encoded, exact.encoded), np.equal(outcome.tokens, exact.tokens).mean()
        failed |= not (error < TOLERANCE and same > 0.9)
        name = runtime.stages["encoder"].plan.primary.description
        print(f"{device} ({name}): encoder within {error:.1e} of the CPU, {same:.0%} of tokens the same", flush=True)
        times[device] = time_ours(family, runtime, windows, args)
    peer = f"transformers on {torch.cuda.get_device_name() if torch.cuda.is_available() else 'the CPU'}"
    times[peer] = time_transformers(model, windows, args)
    for name, seconds in times.items():
        print(f"{name}: {30 * len(windows) / seconds:.1f}x real time, {times[peer] / seconds:.2f}x transformers")
    sys.exit(failed)


if __name__ == "__main__":
    main()
