"""Transcribes a folder on a Ray cluster, or on this machine. Every worker must see both folders at the same paths.

    python examples/ray_archive.py recordings/ text/ --workers 8 [--gpus 1]

talk.mp3 gives talk.mp3.json, or talk.mp3.error if it cannot be read. A rerun skips both.
Delete an .error to try that file again.
"""

import argparse
import math
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

import transcribe

BATCH_SIZE = 16  # recordings that a worker takes at once


def files_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, but enters no folder twice, and none that is in `visited` from the start."""
    links = [folder]
    while links:  # last, so that a folder which is reached in two ways goes by its own name
        for parent, folders, names in links.pop(0).walk():
            if parent.resolve() in visited:
                folders.clear()
                continue
            visited.add(parent.resolve())
            for path in (parent / name for name in sorted(names) if not name.startswith(".")):
                if path.is_dir():
                    links.append(path)
                elif path.is_file():
                    yield path


def outputs(target: Path, name: str) -> tuple[Path, Path]:
    return target / f"{name}.json", target / f"{name}.error"


class Transcriber:
    """Ray makes one for each worker, and shows it only its own GPU."""

    def __init__(self, source: Path, target: Path, **settings: Any) -> None:
        self.source, self.target, self.model = source, target, transcribe.load(**settings)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bool]]:
        names, failed = list(batch["item"]), []
        for name, job in zip(names, self.model.transcribe_many(self.source / name for name in names), strict=True):
            done, error = outputs(self.target, name)
            try:
                path, text = done, transcribe.format_result(job.result(), "json")
            except transcribe.AudioError as cause:
                path, text = error, f"{cause}\n"
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_name(f".{uuid.uuid4()}")).write_text(text, "utf-8", "replace")
            draft.replace(path)  # so that a worker that dies leaves nothing that looks finished
            failed.append(path == error)
        return {"failed": failed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--model", default="whisper-small")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2, help="for each worker")
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    parser.add_argument("--device", default="auto", help="name it, such as cuda, and a worker never falls back")
    args = parser.parse_args()
    source, target = args.source.resolve(strict=True), args.target.resolve()
    files = files_in(source, {target, *source.parents})
    names = sorted(str(path.relative_to(source)) for path in files)
    todo = [name for name in names if not any(path.exists() for path in outputs(target, name))]
    failed = 0
    if todo:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(include_dashboard=False)
        settings = {
            "source": source,
            "target": target,
            "model": args.model,
            "device": args.device,
            "threads": args.threads,
        }
        batch_size = min(BATCH_SIZE, math.ceil(len(todo) / args.workers))
        rows = ray.data.from_items(todo, override_num_blocks=math.ceil(len(todo) / batch_size)).map_batches(
            Transcriber,
            batch_size=batch_size,  # Ray needs one to hand out GPUs
            fn_constructor_kwargs=settings,
            compute=ray.data.ActorPoolStrategy(size=args.workers),
            num_cpus=args.threads,
            num_gpus=args.gpus,
        )
        failed = sum(row["failed"] for row in rows.iter_rows())
    print(f"{len(todo) - failed} transcribed, {failed} failed, {len(names) - len(todo)} skipped")


if __name__ == "__main__":
    main()
