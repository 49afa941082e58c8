"""Synthetic sounds that hold no speech, for benchmarks and tests."""

from pathlib import Path

import numpy as np

RATE = 16000


def read_samples(path: Path) -> np.ndarray:
    """Decodes without the product, as 16 kHz mono."""
    import av

    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(str(path)) as container:
        frames = [*container.decode(audio=0), None]
        return np.concatenate([out.to_ndarray()[0] for frame in frames for out in resampler.resample(frame)])


def pink_noise(count: int, random: np.random.Generator) -> np.ndarray:
    """With a standard deviation of 1."""
    spectrum = np.fft.rfft(random.standard_normal(count))
    noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(np.fft.rfftfreq(count, 1 / RATE), 20)), count)
    return (noise / noise.std()).astype(np.float32)


def reverberant(samples: np.ndarray, seconds: float, seed: int = 0) -> np.ndarray:
    """As a microphone some metres away hears it, at the same level. The echo is as strong, and lasts `seconds`."""
    random, count = np.random.default_rng(seed), round(seconds * RATE)
    room = random.standard_normal(count) * 10 ** (-3 * np.arange(count) / count)
    delay = random.integers(20, 150)
    room[:delay], room[delay] = 0, np.linalg.norm(room)
    size = 1 << (samples.size + count).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(room, size))[: samples.size]
    return (heard * samples.std() / heard.std()).astype(np.float32)


def noises(seconds: float, seed: int = 0) -> np.ndarray:
    """White and pink noise, hum and clicks, which change in kind and level every ten seconds."""
    random, count = np.random.default_rng(seed), 10 * RATE
    time = np.arange(count) / RATE
    kinds = [
        lambda: random.standard_normal(count),
        lambda: pink_noise(count, random),
        lambda: pink_noise(count, random) * (1 + np.sin(2 * np.pi * random.uniform(0.2, 4) * time)),
        lambda: sum(np.sin(2 * np.pi * 50 * n * time) / n for n in range(1, 9)),
        lambda: np.convolve(random.random(count) < 3 / RATE, random.standard_normal(300) * np.hanning(300), "same"),
    ]
    parts = [kinds[n % len(kinds)]() * 10 ** random.uniform(-3, -0.8) for n in range(int(seconds / 10) + 1)]
    return np.concatenate(parts)[: int(seconds * RATE)].astype(np.float32)


def music(seconds: float, seed: int = 0) -> np.ndarray:
    """Chords, bass, drums and a melody with vibrato. Key, tempo and timbre change every 32 beats."""
    random, parts = np.random.default_rng(seed), []

    def note(pitch: float, count: int, harmonics: np.ndarray, decay: float, vibrato: float = 0) -> np.ndarray:
        time = np.arange(count) / RATE
        hertz = 440 * 2 ** ((pitch - 69) / 12)
        phase = 2 * np.pi * hertz * time + vibrato * hertz / 5.5 * np.sin(2 * np.pi * 5.5 * time)
        wave = sum(size * np.sin(n * phase) for n, size in enumerate(harmonics, 1) if n * hertz < RATE / 2)
        return wave * np.minimum(1, 100 * np.minimum(time, time[::-1])) * np.exp(-decay * time)

    while sum(map(len, parts)) < seconds * RATE:
        key, beat = random.integers(48, 60), int(RATE * 60 / random.uniform(70, 160))
        lead, pad = (random.random(10) / np.arange(1, 11) ** random.uniform(0.5, 2) for _ in range(2))
        drums, vibrato = random.choice([0, 0.5]), random.choice([0, 0.015])
        for root in key + random.choice([0, 5, 7, 9], 8):
            bar = 0.3 * sum(note(root + step, 4 * beat, pad, 0.5) for step in (-12, 0, 4, 7))
            for at in range(0, 4 * beat, beat):
                bar[at : at + beat] += note(key + random.choice([7, 9, 12, 14, 16, 19]), beat, lead, 2, vibrato)
                bar[at : at + 2000] += drums * random.standard_normal(2000) * np.exp(-np.arange(2000) / 400)
            parts.append(0.15 * bar)
    return np.concatenate(parts)[: int(seconds * RATE)].astype(np.float32)
