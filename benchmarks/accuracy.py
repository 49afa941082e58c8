"""Error rates of our defaults beside float32 Whisper in transformers, which decodes greedily with timestamps."""

import argparse
import hashlib
import json
from pathlib import Path

import transcribe
from corpus import Clip, error_rate, joined, read_corpus, roughened
from signals import RATE
from transcribe.files import cache_folder
from transcribe.models.families import repository_for


class Reference:
    """It takes many times longer than we do, so its texts are kept."""

    def __init__(self, name: str) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        repository = repository_for(name) or name
        self._processor = transformers.WhisperProcessor.from_pretrained(repository)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(repository, dtype="float32")
        self._key = f"{repository} {transformers.__version__}"

    def __call__(self, clip: Clip) -> str:
        digest = hashlib.sha256(self._key.encode() + clip.samples.tobytes()).hexdigest()
        if not (kept := cache_folder() / "benchmarks" / f"{digest}.json").exists():
            padding = "longest" if clip.samples.size > 30 * RATE else "max_length"
            inputs = self._processor(
                clip.samples, sampling_rate=RATE, return_tensors="pt", truncation=False, padding=padding,
                return_attention_mask=True,
            )  # fmt: skip
            tokens = self._model.generate(**inputs, language=clip.language, task="transcribe", return_timestamps=True)
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(self._processor.batch_decode(tokens, skip_special_tokens=True)[0]))
        return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--weights", nargs="+", default=["auto"])
    args = parser.parse_args()

    sets = {}
    for folder in args.corpora:
        clean = read_corpus(folder)
        for condition, clips in (("clean", clean), ("noise and pauses", roughened(clean))):
            sets[f"{folder.name}, clips, {condition}"] = clips
            sets[f"{folder.name}, joined, {condition}"] = joined(clips)
    everything = [clip for clips in sets.values() for clip in clips]
    texts = {"transformers": list(map(Reference(args.model), everything))}
    for weights in args.weights:
        with transcribe.load(args.model, weights=weights) as model:
            texts[weights] = [model.transcribe(clip.samples, language=clip.language).text for clip in everything]

    print(f"| {args.model} |", " | ".join(texts), "|")
    start = 0
    for name, clips in sets.items():
        rates = [error_rate(clips, heard[start : start + len(clips)]) for heard in texts.values()]
        print(f"| {name} |", " | ".join(f"{rate:.1f}" for rate in rates), "|")
        start += len(clips)
    print("| pooled |", " | ".join(f"{error_rate(everything, heard):.1f}" for heard in texts.values()), "|")


if __name__ == "__main__":
    main()
