"""Compiled graphs, through ONNX Runtime's QNN provider, and their cache on disk."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime_qnn

from transcribe.plugin import cache_folder, replacing
from transcribe_qnn.builder import Builder
from transcribe_qnn.counts import counts
from transcribe_qnn.devices import Target

DIGEST = 32  # a cached graph starts with the SHA-256 of its key and its content


@functools.cache
def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
    return onnxruntime


def open_session(target: Target, graph: str, build: Callable[[], Builder]) -> Any:
    """`graph` names the ops, shapes, parameters and weights. A cached graph that is stale or damaged is rebuilt."""
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    profiling = bool(os.environ.get("TRANSCRIBE_QNN_PROFILE"))
    key = hashlib.sha256(repr((graph, target.identity(), _runtime().__version__, code, profiling)).encode())
    kept = cache_folder() / "qnn" / key.hexdigest()

    def digest(content: bytes) -> bytes:
        (both := key.copy()).update(content)
        return both.digest()

    with suppress(Exception), kept.open("rb") as file:  # ONNX Runtime's errors have no common base
        if file.read(DIGEST) == digest(content := file.read()):
            return _session(target, content, {})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source, compiled = Path(folder, "graph.onnx"), Path(folder, "compiled.onnx")
        build().save(str(source))
        saving = {"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.context_file_path": str(compiled)}
        session = _session(target, str(source), saving if target.row.is_htp else {})
        counts.compiled += 1
        with suppress(OSError):  # only the NPU's library saves graphs, and a read-only cache only costs time
            content = compiled.read_bytes()
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as draft, draft.open("wb") as out:
                out.writelines([digest(content), content])
    return session


def _session(target: Target, model: bytes | str, settings: dict[str, str]) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL  # QNN has its own
    # Otherwise ONNX Runtime quietly computes whatever QNN refuses with its own CPU kernels.
    for name, value in {"session.disable_cpu_ep_fallback": "1", **settings}.items():
        options.add_session_config_entry(name, value)
    provider = {"backend_path": str(target.library)}
    if target.row.is_htp:
        provider |= {"htp_performance_mode": "burst", "soc_model": str(target.soc.model if target.soc else 0)}
    if path := os.environ.get("TRANSCRIBE_QNN_PROFILE"):
        provider |= {"profiling_level": "detailed", "profiling_file_path": path}
    devices = [device for device in runtime.get_ep_devices() if device.ep_name == onnxruntime_qnn.EP_NAME]
    options.add_provider_for_devices(devices[:1], provider)
    session = runtime.InferenceSession(model, options, enable_fallback=False)
    session.disable_fallback()
    return session
