"""Small Parakeets and a Granite with random weights, as transformers saves them."""

import json

import pytest

TOKENS = 60
LETTERS = "tжλ"


def randomise(model):
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(std=1 if "embedding" in name else tensor[0].numel() ** -0.5)
        elif tensor.ndim:
            tensor.normal_(1 if name.endswith(("weight", "running_var")) else 0, 0.1)


def save(model, folder):
    model.save_pretrained(folder)
    vocabulary = {"\N{LOWER ONE EIGHTH BLOCK}" * (n % 2) + f"{LETTERS[n % 3]}{n}": n for n in range(TOKENS)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    (folder / "README.md").write_text("---\nlanguage: [en, de, el, ru, kk]\n---\n")
    return model.eval()


def write_granite(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    encoder = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 4, "head_dim": 64}
    encoder |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": TOKENS + 1}
    config = transformers.GraniteSpeech5CTCConfig(encoder_config=encoder, vocab_size=TOKENS + 1, pad_token_id=TOKENS)
    randomise(model := transformers.GraniteSpeech5ForCTC(config))
    model.ctc_head.bias.data[TOKENS] += 1.5
    return save(model, folder)


def write_parakeet(folder, kind):
    import torch
    import transformers

    torch.manual_seed(0)
    is_ctc = kind == "ctc"  # between them, the two take each branch of the conversion
    encoder = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2, "subsampling_conv_channels": 64}
    encoder |= {"num_attention_heads": 1 + is_ctc, "num_mel_bins": 80 if is_ctc else 128}
    encoder |= dict.fromkeys(("attention_bias", "convolution_bias", "scale_input"), is_ctc)
    settings = {"encoder_config": encoder, "vocab_size": TOKENS + 1}
    if is_ctc:
        model = transformers.ParakeetForCTC(transformers.ParakeetCTCConfig(**settings, pad_token_id=TOKENS))
    elif kind == "rnnt":
        config = transformers.ParakeetRNNTConfig(**settings, blank_token_id=TOKENS, decoder_hidden_size=64)
        model = transformers.ParakeetForRNNT(config)
        model.generation_config.update(decoder_start_token_id=TOKENS)
    else:
        config = transformers.ParakeetTDTConfig(**settings, blank_token_id=TOKENS, decoder_hidden_size=64)
        model = transformers.ParakeetForTDT(config)
        model.generation_config.update(
            decoder_start_token_id=TOKENS, suppress_tokens=list(range(TOKENS + 1, TOKENS + 6))
        )
    randomise(model)
    (model.ctc_head if is_ctc else model.joint.head).bias.data[TOKENS] += 1.6 if kind == "rnnt" else 1.5  # for blanks
    if kind == "tdt":  # transformers would let a random model stay on one frame for good
        model.joint.head.bias.data[TOKENS + 1] = -2
    return save(model, folder)


@pytest.fixture(scope="session")
def conformers(tmp_path_factory):
    """Each kind's converted file, its folder and the model in transformers."""
    from transcribe.models.checkpoint import Checkpoint
    from transcribe.models.families import convert_checkpoint
    from transcribe.models.model_file import write_model

    made = {}
    for kind in ("tdt", "rnnt", "ctc", "granite"):
        folder = tmp_path_factory.mktemp(kind)
        model = write_granite(folder) if kind == "granite" else write_parakeet(folder, kind)
        write_model(folder / "model.gguf", convert_checkpoint(Checkpoint(folder)), {"name": kind})
        made[kind] = folder / "model.gguf", folder, model
    return made
