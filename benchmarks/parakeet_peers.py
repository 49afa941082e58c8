"""Other engines that run Parakeet. Each is a function from 16 kHz samples to text."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

from signals import RATE
from transcribe.files import cache_folder

type Engine = Callable[[np.ndarray], str]


def in_transformers(repository: str, *, int8: bool) -> Engine:
    processor, model = transformers.AutoProcessor.from_pretrained(repository), load_model(repository)
    if int8:
        torch.ao.quantization.quantize_dynamic(_with_linear_convolutions(model), {torch.nn.Linear}, inplace=True)

    def run(samples: np.ndarray) -> str:
        with torch.inference_mode():
            made = model.generate(**processor(samples, sampling_rate=RATE, return_tensors="pt"))
        return processor.batch_decode(getattr(made, "sequences", made), skip_special_tokens=True)[0]

    return run


def load_model(repository: str | Path) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(repository)
    return getattr(transformers, config.architectures[0]).from_pretrained(repository, dtype="float32").eval()


def in_onnx_asr(repository: str, threads: int) -> Engine:
    """With int8 graphs that are exported here, once."""
    import onnx_asr
    import onnxruntime

    if not (folder := cache_folder() / "benchmarks" / f"onnx--{repository.replace('/', '--')}").exists():
        (draft := folder.with_name("draft")).mkdir(parents=True, exist_ok=True)
        _export(repository, draft)
        draft.rename(folder)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    settings = {"quantization": "int8", "sess_options": options, "providers": ["CPUExecutionProvider"]}
    return onnx_asr.load_model("nemo-conformer-tdt", folder, **settings).recognize


class _Pointwise(torch.nn.Module):
    def __init__(self, convolution: torch.nn.Conv1d) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(convolution.in_channels, convolution.out_channels, convolution.bias is not None)
        self.linear.weight.data, self.linear.bias = convolution.weight.data[..., 0], convolution.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.linear(x.transpose(1, 2)).transpose(1, 2)


def _with_linear_convolutions(model: torch.nn.Module) -> torch.nn.Module:
    """Both peers have fast int8 kernels for linear layers alone."""
    for layer in model.encoder.layers:
        for name in ("pointwise_conv1", "pointwise_conv2"):
            setattr(layer.conv, name, _Pointwise(getattr(layer.conv, name)))
    return model


class _Graph(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: Callable[..., tuple[torch.Tensor, ...]]) -> None:
        super().__init__()
        self.model, self.forward = model, function


def _export(repository: str, folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    model = _with_linear_convolutions(load_model(repository))
    model.set_attn_implementation("eager")
    config, bands = model.config, model.config.encoder_config.num_mel_bins
    cpu = torch.cpu.get_capabilities()
    saturates = cpu["architecture"] == "x86_64" and not (cpu["avx_vnni"] or cpu["avx512_vnni"])  # with 8-bit weights

    def encoder(features: torch.Tensor, length: torch.Tensor) -> tuple[torch.Tensor, ...]:
        encoded = model.encoder(features.transpose(1, 2)).last_hidden_state
        return model.encoder_projector(encoded).transpose(1, 2), (length + 7) // 8

    def step(frame, token, length, hidden, cell) -> tuple[torch.Tensor, ...]:
        out, state = model.decoder.lstm(model.decoder.embedding(token * length), (hidden, cell))
        return model.joint(model.decoder.decoder_projector(out), frame.transpose(1, 2)), *state

    state, one = torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size), torch.ones(1, dtype=torch.int32)
    encoder_inputs = {"audio_signal": torch.zeros(1, bands, 300), "length": torch.tensor([300])}
    step_inputs = {"encoder_outputs": state[:1].transpose(1, 2), "targets": one[None], "target_length": one}
    step_inputs |= {"input_states_1": state, "input_states_2": state.clone()}
    for name, function, inputs, outputs in (
        ("encoder", encoder, encoder_inputs, ["outputs", "encoded_lengths"]),
        ("decoder_joint", step, step_inputs, ["outputs", "output_states_1", "output_states_2"]),
    ):
        (floats := folder / "floats").mkdir(exist_ok=True)
        torch.onnx.export(
            _Graph(model, function), tuple(inputs.values()), str(floats / "model.onnx"), input_names=list(inputs),
            output_names=outputs, dynamic_axes={"audio_signal": {2: "time"}}, opset_version=17, dynamo=False,
        )  # fmt: skip
        quantize_dynamic(
            floats / "model.onnx", folder / f"{name}-model.int8.onnx", ["MatMul", "LSTM"], per_channel=True,
            reduce_range=saturates,
        )  # fmt: skip
        for file in floats.iterdir():
            file.unlink()
    names = transformers.AutoTokenizer.from_pretrained(repository).convert_ids_to_tokens(range(config.blank_token_id))
    (folder / "vocab.txt").write_text("".join(f"{name} {at}\n" for at, name in enumerate([*names, "<blk>"])), "utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": bands}))
