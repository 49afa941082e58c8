"""The side of gpu.py that needs PyTorch. It runs on a GPU machine's own Python, which may be as old as 3.12."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import transformers

from timing import fastest

SHAPES = {"turbo": (1280, 32, 4, 128), "tiny": (384, 4, 4, 80)}  # width, encoder layers, decoder layers, mel bands
END, PROMPT = 50257, [50258, 50259, 50360]
SPECIAL = {"endoftext": END, "startoftranscript": 50258, "en": 50259, "translate": 50359, "transcribe": 50360}
SPECIAL |= {"startofprev": 50362, "notimestamps": 50364}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def write_model(folder: Path, shape: str, tokens: int) -> None:
    """It never ends a window or loops, and it has room for exactly `tokens` tokens after the prompt."""
    width, encoder_layers, decoder_layers, bands = SHAPES[shape]
    config = transformers.WhisperConfig(
        vocab_size=51866, num_mel_bins=bands, d_model=width, max_target_positions=len(PROMPT) + tokens - 1,
        encoder_layers=encoder_layers, encoder_attention_heads=width // 64, encoder_ffn_dim=4 * width,
        decoder_layers=decoder_layers, decoder_attention_heads=width // 64, decoder_ffn_dim=4 * width,
        tie_word_embeddings=False,
    )  # fmt: skip
    torch.manual_seed(0)
    with torch.device(DEVICE), torch.no_grad():
        model = transformers.WhisperForConditionalGeneration(config)
        model.model.decoder.embed_positions.weight.normal_()
        model.proj_out.weight.normal_(std=4 / width**0.5)[END:] = 0
    model.half().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({f"t{token}": token for token in range(END)}))
    (folder / "added_tokens.json").write_text(json.dumps({f"<|{name}|>": token for name, token in SPECIAL.items()}))


def time_model(folder: Path, batch_size: int, rounds: int) -> float:
    """fp16, SDPA, batched, with features on the GPU, a compiled encoder, and a compiled step on a static cache."""
    dtype = torch.float16 if DEVICE == "cuda" else torch.float32
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=dtype).to(DEVICE)
    extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    if DEVICE == "cuda":
        model.model.encoder.compile()
    windows, count = np.load(folder / "windows.npy"), model.config.max_target_positions + 1 - len(PROMPT)
    settings = {"min_new_tokens": count, "max_new_tokens": count, "cache_implementation": "static"}

    def work() -> None:
        for batch in np.array_split(windows, -(-len(windows) // batch_size)):
            features = extractor(list(batch), sampling_rate=16000, return_tensors="pt", device=DEVICE).input_features
            prompt = torch.tensor([PROMPT] * len(batch), device=DEVICE)
            tokens = transformers.GenerationMixin.generate(
                model, features.to(DEVICE, dtype), decoder_input_ids=prompt, **settings
            ).cpu()
            assert tokens.shape == (len(batch), len(PROMPT) + count)

    return fastest(work, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--write", nargs=2, metavar=("SHAPE", "TOKENS"))
    job.add_argument("--time", nargs=2, type=int, metavar=("BATCH_SIZE", "ROUNDS"), help="prints the best seconds")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if args.write:
        write_model(args.folder, args.write[0], int(args.write[1]))
    else:
        print(time_model(args.folder, *args.time))


if __name__ == "__main__":
    main()
