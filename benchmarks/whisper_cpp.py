"""Writes a multilingual Whisper checkpoint in whisper.cpp's format."""

import json
import struct

import gguf
import numpy as np
from safetensors.numpy import load_file

from transcribe.models.mel import slaney_filters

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
    config = json.loads((folder / "config.json").read_text())
    side = config["d_model"], config["encoder_attention_heads"], config["encoder_layers"]
    with path.open("wb") as file:
        file.write(struct.pack("<14i", 0x67676D6C, 51865, 1500, *side, 448, *side, 80, file_type, 80, 201))
        file.write(slaney_filters(80, 400).tobytes() + struct.pack("<i", 50257))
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
