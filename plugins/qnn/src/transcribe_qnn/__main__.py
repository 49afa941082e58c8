"""Reports whether a QNN device gives the CPU's words, and how fast it is."""

import argparse
import difflib
import sys
import time

import transcribe
from transcribe_qnn import counts


def main() -> None:
    parser = argparse.ArgumentParser("python -m transcribe_qnn", description=__doc__)
    parser.add_argument("file")
    parser.add_argument("-m", "--model", default="whisper-base")
    parser.add_argument("-d", "--device", default="qnn")
    args = parser.parse_args()
    words, seconds = {}, {}
    for device in ("cpu", args.device):
        with transcribe.load(args.model, device=device) as model:
            for _ in range(2):  # the first round compiles
                runs, spent, start = counts.runs, counts.seconds, time.perf_counter()
                result = model.transcribe(args.file)
                seconds[device] = time.perf_counter() - start
            words[device] = ["".join(filter(str.isalnum, word)) for word in result.text.lower().split()]
            used = model.plan.weight_owner("encoder")
        print(f"{used} ({used.description}): {result.duration / seconds[device]:.1f}x real time")
    if counts.runs == runs:
        sys.exit("Nothing ran on QNN. Give a QNN device, and a file with speech.")
    same = difflib.SequenceMatcher(None, words["cpu"], words[args.device], autojunk=False).ratio()
    print(f"words in common with the CPU: {same:.1%}")
    print(f"QNN graphs: {counts.graphs}, of which compiled now: {counts.compiled}")
    print(f"each run: {1000 * (counts.seconds - spent) / (counts.runs - runs):.0f} ms")
    print(f"supported: {dict(counts.supported)}\ndeclined: {dict(counts.declined)}")
    sys.exit(same < 0.9)


if __name__ == "__main__":
    try:
        main()
    except transcribe.TranscribeError as error:
        sys.exit(f"error: {error}")
