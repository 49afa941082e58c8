"""Compares our float32 features, encoder output and greedy tokens with those of transformers."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers

from signals import RATE, read_samples
from transcribe import Options
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.ggml import Tensor, graph_input
from transcribe.models.cache import open_model
from transcribe.models.family import Hypothesis, Request, decode_alone
from transcribe.models.whisper.family import Whisper


@dataclass(frozen=True)
class Outcome:
    features: np.ndarray
    encoded: np.ndarray
    tokens: list[int]


def decode(family: Whisper, samples: np.ndarray, options: Options, **request: object) -> Hypothesis:
    encoding = family.encode(family.features(samples))
    return decode_alone(family.decoder, encoding, Request(options, samples.size / RATE, **request))


def ours(family: Whisper, runtime: Runtime, samples: np.ndarray, options: Options) -> Outcome:
    features = family.features(samples)

    def build() -> list[Tensor]:
        return [
            family.encoder(family.encoder.stem(graph_input("mel", features.shape)) + family.encoder.positions, None)
        ]

    with runtime.stages["encoder"].graphs.once(build) as graph:
        encoded = graph.run({"mel": features})[0].numpy()
    return Outcome(features, encoded, list(decode(family, samples, options).tokens))


def theirs(folder: str, samples: np.ndarray, options: Options) -> Outcome:
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype="float32")
    features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    settings = {"language": options.language, "task": options.task} if model.generation_config.is_multilingual else {}
    if options.initial_prompt:
        settings["prompt_ids"] = processor.get_prompt_ids(options.initial_prompt, return_tensors="pt")
    with torch.no_grad():
        encoded = model.model.encoder(features).last_hidden_state
        tokens = model.generate(features, return_timestamps=True, force_unique_generate_call=True, **settings)[
            0
        ].tolist()
    first = next(at for at, token in enumerate(tokens) if token > model.generation_config.no_timestamps_token_id)
    return Outcome(features[0].numpy().T, encoded[0].numpy(), tokens[first:])


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="of which the first 30 s are used")
    parser.add_argument("--model", default="openai/whisper-large-v3-turbo", help="a hub id or a folder")
    args = parser.parse_args()
    runtime = Runtime(installed_plugins(), "cpu", torch.get_num_threads(), "float32", {"batch_size": 1})
    with runtime.teardown:
        family = Whisper(open_model(args.model), runtime)
        for path in args.files:
            samples = read_samples(path)[: 30 * RATE]
            a, b = ours(family, runtime, samples, Options()), theirs(args.model, samples, Options())
            print(
                f"{path.name}: features {relative_error(a.features, b.features):.1e},"
                f" encoder {relative_error(a.encoded, b.encoded):.1e},"
                f" {len(b.tokens)} tokens {'equal' if a.tokens == b.tokens else 'DIFFER'}"
            )


if __name__ == "__main__":
    main()
