"""whisper.cpp's .bin files.

After the magic come eleven int32 sizes, the mel filters, the text tokens, and the tensors under OpenAI's names.
Each tensor has its rank, the length of its name, its ggml type, its extents (innermost first), its name and its bytes.
"""

import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from transcribe.errors import ModelError
from transcribe.ggml import DType
from transcribe.languages import NAMES
from transcribe.models.checkpoint import in_file
from transcribe.models.model_file import Conversion, LazyTensor
from transcribe.models.whisper.config import ENGLISH, MULTILINGUAL, WhisperConfig
from transcribe.models.whisper.convert import convert
from transcribe.models.whisper.heads import published_heads

MAGIC = b"lmgg"
QUANTISATION_VERSION = 2

# Applied in order, these turn OpenAI's names into those of transformers.
RENAMES = {
    r"\.blocks\.": ".layers.",
    r"\.attn_ln\.": ".self_attn_layer_norm.",
    r"\.cross_attn_ln\.": ".encoder_attn_layer_norm.",
    r"\.mlp_ln\.": ".final_layer_norm.",
    r"\.ln(_post)?\.": ".layer_norm.",
    r"\.attn\.": ".self_attn.",
    r"\.cross_attn\.": ".encoder_attn.",
    r"\.(q(?=uery)|k(?=ey)|v(?=alue)|out)[a-z]*\.": r".\1_proj.",
    r"\.mlp\.0\.": ".fc1.",
    r"\.mlp\.2\.": ".fc2.",
    r"\.positional_embedding": ".embed_positions.weight",
    r"\.token_embedding\.": ".embed_tokens.",
}

# Tokens that begin notes such as [music] or a speaker's tag. These files, unlike a checkpoint, do not list them.
NOT_SPEECH = re.compile(
    r""" ?(?:["#()*+/:;<=>@\[\\\]^_`{|}~「」『』]"""
    r"""|<<<?|>>>?|---?|-[(\[]|\(['"]|\(\(\(?|\)\)\)?|\[\[|\]\]|\{\{|\}\}|♪+)| [-']"""
)
NOTE_STARTS = {sign.encode()[:length] for sign in "♩♪♫♬♭♮♯" for length in (2, 3)}


def is_ggml_bin(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == MAGIC
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def convert_ggml_bin(path: Path) -> Conversion:
    try:
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            *sizes, file_type = _ints(file, 11)
            file.seek(4 * math.prod(_ints(file, 2)), 1)
            tokens = [file.read(min(*_ints(file, 1), 1024)) for _ in range(*_ints(file, 1))]
            tensors = _read_tensors(file, path)
        if any(tensor.dtype.block > 1 for tensor in tensors.values()) and file_type // 1000 != QUANTISATION_VERSION:
            raise ModelError(f"{path} was quantised in a layout that whisper.cpp gave up in 2023. Quantise it again.")
        config = _make_config(sizes, tensors, tokens)
        config = replace(config, alignment_heads=published_heads(path, config))
        return convert(config, tensors, [*tokens, *[b""] * config.end][: config.end])
    except KeyError as error:
        raise ModelError(f"the model file {path} is damaged: it lacks {error}") from None
    except (ValueError, OSError) as error:
        raise ModelError(f"the model file {path} is damaged: {error}") from None


def _ints(file: BinaryIO, count: int) -> tuple[int, ...]:
    if count > 16 or len(data := file.read(4 * count)) < 4 * count:
        raise ValueError("it is cut short")
    return struct.unpack(f"<{count}I", data)


def _read_tensors(file: BinaryIO, path: Path) -> dict[str, LazyTensor]:
    tensors, size = {}, path.stat().st_size
    while file.tell() < size:
        rank, name_length, type_number = _ints(file, 3)
        dtype, shape = DType(type_number), _ints(file, rank)[::-1]
        name = file.read(min(name_length, 1024)).decode()
        if not shape or shape[-1] % (1 if name.endswith(".bias") else dtype.block):
            raise ValueError(f"{name} has an impossible shape")
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = in_file(path, file.tell(), dtype, (math.prod(shape),) if name.endswith(".bias") else shape)
        file.seek(dtype.size_of(shape), 1)
    return tensors


def _make_config(sizes: list[int], tensors: dict[str, LazyTensor], tokens: list[bytes]) -> WhisperConfig:
    vocabulary, encoder_positions, width, heads, encoder_layers, decoder_positions, _, _, decoder_layers, bands = sizes
    end = 50256 if vocabulary == ENGLISH else 50257
    codes = list(NAMES)[: 99 + max(0, vocabulary - MULTILINGUAL)]
    translate = end + 2 + len(codes)
    config = WhisperConfig(
        mel_bands=bands,
        width=width,
        heads=heads,
        encoder_layers=encoder_layers,
        encoder_hidden=tensors["encoder.layers.0.fc1.weight"].shape[0],
        encoder_positions=encoder_positions,
        decoder_layers=decoder_layers,
        decoder_hidden=tensors["decoder.layers.0.fc1.weight"].shape[0],
        decoder_positions=decoder_positions,
        vocabulary_size=vocabulary,
        end=end,
        start=end + 1,
        translate=translate,
        transcribe=translate + 1,
        previous=translate + 3,
        no_timestamps=translate + 5,
        languages={code: end + 2 + place for place, code in enumerate(codes)},
        default_language=None,
        suppressed=[
            number
            for number, token in enumerate(tokens[:end])
            if NOT_SPEECH.fullmatch(token.decode(errors="replace")) or token.removeprefix(b" ") in NOTE_STARTS
        ],
        alignment_heads=[],
    )
    return replace(config, languages={}) if vocabulary == ENGLISH else config
