import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from speech_data import SAMPLE, samples_of, silence
from transcribe.files import compiled_files
from transcribe.models.vad import CHUNK, MANY_CHUNKS, VoiceDetector, no_memory


def one_chunk_at_a_time(samples):
    """The network with torch's own convolutions and LSTM."""
    saved = load_file(compiled_files("transcribe", "silero.safetensors")[0])
    lstm = torch.nn.LSTMCell(128, 128)
    lstm.load_state_dict({name[10:]: value for name, value in saved.items() if name.startswith("lstm_cell.")})
    state = None
    for chunk in torch.tensor(np.pad(samples, (64, -samples.size % 512))).unfold(0, 576, 512):
        x = functional.conv1d(functional.pad(chunk[None], (0, 64), "reflect"), saved["stft_conv.weight"], stride=128)
        x = torch.hypot(x[:129], x[129:])
        for n, stride in enumerate((1, 2, 2, 1), 1):
            x = functional.conv1d(x, saved[f"conv{n}.weight"], saved[f"conv{n}.bias"], stride, padding=1).relu()
        state = lstm(x[:, 0], state)
        yield (state[0].relu() @ saved["final_conv.weight"].flatten() + saved["final_conv.bias"]).sigmoid().item()


def test_batches_give_what_single_chunks_give(open_runtime):
    samples, cut = np.concatenate([silence(1), samples_of(SAMPLE)]), 3 * CHUNK * MANY_CHUNKS
    detector, memory = VoiceDetector(open_runtime().stage("vad", is_helper=True)), no_memory()
    gates = [detector.gates(samples[:cut], samples[:0]), detector.gates(samples[cut:], samples[:cut])]
    probabilities = np.concatenate([detector.probabilities(part, memory) for part in gates])[
        : -(-samples.size // CHUNK)
    ]
    np.testing.assert_allclose(probabilities, list(one_chunk_at_a_time(samples)), atol=1e-3)
    assert probabilities[:30].max() < 0.1 < 0.9 < np.median(probabilities[45:])
