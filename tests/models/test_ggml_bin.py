"""whisper.cpp's files, written here from the checkpoint."""

import os
import struct

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

import transcribe
from speech_data import SAMPLE, SAMPLE_TEXT, error_rate
from transcribe.models.cache import open_model
from transcribe.models.mel import mel_filters
from transcribe.models.whisper.vocabulary import Vocabulary

TYPES = gguf.GGMLQuantizationType
OPENAI_NAMES = {
    "model.": "", "layers": "blocks", "fc1": "mlp.0", "fc2": "mlp.2", "final_layer_norm": "mlp_ln",
    "self_attn_layer_norm": "attn_ln", "encoder_attn_layer_norm": "cross_attn_ln", "self_attn": "attn",
    "encoder_attn": "cross_attn", "q_proj": "query", "k_proj": "key", "v_proj": "value", "out_proj": "out",
    "embed_positions.weight": "positional_embedding", "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post", "decoder.layer_norm": "decoder.ln",
}  # fmt: skip


def write_bin(path, folder, vocabulary, matrix_type):
    file_type = {TYPES.F16: 1, TYPES.Q8_0: 2007, TYPES.Q5_1: 2009}[matrix_type]
    with path.open("wb") as file:
        file.write(struct.pack("<14i", 0x67676D6C, 51865, 1500, 384, 6, 4, 448, 384, 6, 4, 80, file_type, 80, 201))
        file.write(mel_filters(80, 400).tobytes() + struct.pack("<i", 50257))
        for token in (vocabulary.decode([number]) for number in range(50257)):
            file.write(struct.pack("<i", len(token)) + token)
        for name, values in load_file(folder / "model.safetensors").items():
            for ours, theirs in OPENAI_NAMES.items():
                name = name.replace(ours, theirs)
            kind = (
                TYPES.F32 if values.ndim == 1 or "positional" in name else TYPES.F16 if "conv" in name else matrix_type
            )
            shape = (*values.shape, 1) if "conv" in name and "bias" in name else values.shape
            file.write(struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), kind, *shape[::-1]) + name.encode())
            file.write(np.ascontiguousarray(gguf.quantize(values, kind)).tobytes())
    return path


@pytest.fixture
def make_bin(tiny_file, tiny_folder, tmp_path, empty_cache):
    return lambda kind: write_bin(tmp_path / "ggml-tiny.bin", tiny_folder, Vocabulary(tiny_file), kind)


@pytest.mark.parametrize("kind", [TYPES.F16, TYPES.Q8_0, TYPES.Q5_1])
def test_it_transcribes_with_word_times(make_bin, kind):
    with transcribe.load(make_bin(kind)) as model:
        result = model.transcribe(SAMPLE, word_timestamps=True)
    assert error_rate(SAMPLE_TEXT, result.text) == 0
    assert result.segments[0].words[1].text == "morning"


def test_what_the_file_does_not_say_is_worked_out_as_the_checkpoint_has_it(make_bin, tiny_file):
    suppressed = [token for token in tiny_file.config["suppressed"] if token < 50257]
    assert open_model(make_bin(TYPES.F16)).config == tiny_file.config | {
        "alignment_heads": [],
        "suppressed": suppressed,
    }


@pytest.mark.parametrize("size", [4, 30, 70_000, 600_000, 20_000_000])
def test_a_file_that_is_cut_short_is_one_error(make_bin, size):
    os.truncate(path := make_bin(TYPES.F16), size)
    with pytest.raises(transcribe.ModelError, match=r"ggml-tiny\.bin is damaged"):
        open_model(path)
