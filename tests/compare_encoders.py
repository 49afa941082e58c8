"""A program for a clean environment. Usage: compare_encoders MODEL DEVICE RECORDING SECONDS..."""

import json
import sys

import numpy as np

import transcribe
from transcribe.pipeline.audio import Recording
from transcribe.plugin import counts_of

model, device, recording, *lengths = sys.argv[1:]
samples = np.concatenate([block.channels[0] for block in Recording(recording, transcribe.Options()).blocks()])


def frames(**settings):
    with transcribe.load(model, **settings) as loaded:
        family = loaded._engine.family
        return [
            family.encode(family.features(samples[: int(16000 * float(seconds))]))[0].numpy() for seconds in lengths
        ]


pairs = zip(frames(device=device), frames(device="cpu", weights="float32"), strict=True)
error = max(float(np.linalg.norm(got - exact) / np.linalg.norm(exact)) for got, exact in pairs)
counts = counts_of(device.partition(":")[0])
print(json.dumps([error, counts.declined, counts.graphs]))
