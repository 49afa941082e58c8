"""Throughput and fairness of the server, and a soak of good, corrupt, oversized and abandoned requests."""

import argparse
import io
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai

from corpus import Clip, read_corpus
from processes import write_recording
from serving import Server, serve
from signals import RATE
from timing import fastest

LIMIT_MB = 12
KINDS = {"good": 6, "streamed": 1, "corrupt": 1, "oversized": 1, "abandoned": 1}


def ask(client: openai.OpenAI, data: bytes, language: str, **more: object):
    return client.audio.transcriptions.create(model="whisper-1", file=io.BytesIO(data), language=language, **more)


def throughput(server: Server, clips: list[Clip], long: bytes) -> None:
    client, seconds = server.client(), sum(clip.samples.size for clip in clips) / RATE

    def one(clip: Clip) -> float:
        return fastest(lambda: ask(client, clip.path.read_bytes(), clip.language), 1)

    for clients in (1, 8):
        with ThreadPoolExecutor(clients) as pool:
            print(f"{clients} clients: {seconds / fastest(lambda: list(pool.map(one, clips)), 3):.0f}x real time")
    alone = statistics.median(map(one, clips[:10]))
    with ask(client, long, clips[0].language, stream=True) as events:
        next(events)
        beside = statistics.median(map(one, clips[:10]))
    print(f"a clip: {alone:.2f} s alone, and {beside:.2f} s beside a long upload", flush=True)


def abandon(server: Server, data: bytes, chance: random.Random) -> None:
    """Leaves in mid-upload, or while the work is being done."""
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + data + b"\r\n--b--\r\n"
    head = "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        connection.sendall(body[: chance.choice([len(body) // 2, len(body)])])
        time.sleep(chance.uniform(0, 0.1))


def soak(server: Server, clips: list[Clip], long: bytes, requests: int, clients: int) -> bool:
    client, files = server.client(), [clip.path.read_bytes() for clip in clips]
    texts = [ask(client, data, clip.language).text for data, clip in zip(files, clips, strict=True)]
    memory, lock = [], threading.Lock()

    def one(number: int) -> tuple[str, bool]:
        chance = random.Random(number)
        kind, at = chance.choices(list(KINDS), list(KINDS.values()))[0], chance.randrange(len(clips))
        with lock:
            memory.append(server.process.memory_info().rss / 1e6)
        try:
            if kind == "abandoned":
                abandon(server, chance.choice([long, files[at]]), chance)
                return kind, True
            if kind == "streamed":
                *deltas, _ = ask(client, files[at], clips[at].language, stream=True)
                return kind, "".join(event.delta for event in deltas) == texts[at]
            data = {"corrupt": chance.randbytes(20000), "oversized": bytes((LIMIT_MB + 1) * 10**6)}.get(kind, files[at])
            return kind, ask(client, data, clips[at].language).text == texts[at] and kind == "good"
        except openai.APIStatusError as error:
            return kind, error.status_code == {"corrupt": 400, "oversized": 413}.get(kind)

    with ThreadPoolExecutor(clients) as pool:
        outcomes = Counter(pool.map(one, range(requests)))
    print(
        "answered rightly:",
        ", ".join(f"{outcomes[k, True]} of {outcomes[k, True] + outcomes[k, False]} {k}" for k in KINDS),
    )
    print("median MB in each quarter:", *(f"{np.median(part):.0f}" for part in np.array_split(memory, 4)))
    print("files left behind:", len(list(server.temporary.iterdir())))
    return all(right for _, right in outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="in one language")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--soak", type=int, default=2000, help="requests")
    parser.add_argument("--clients", type=int, default=16)
    args = parser.parse_args()
    clips = read_corpus(args.corpus)
    with tempfile.TemporaryDirectory() as scratch, serve("-m", args.model, "--max-upload-mb", LIMIT_MB) as server:
        long = write_recording(Path(scratch, "long.mp3"), np.concatenate([c.samples for c in clips]), 1800).read_bytes()
        throughput(server, clips, long)
        sys.exit(bool(args.soak) and not soak(server, clips, long, args.soak, args.clients))


if __name__ == "__main__":
    main()
