"""A Hugging Face hub on loopback, and a very small Whisper to put on it."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
from safetensors.numpy import save

WEIGHTS = "model.safetensors"
END = 256
SPECIAL = "endoftext startoftranscript en de nl translate transcribe startoflm startofprev nospeech notimestamps"
TOKENS = {name: END + place for place, name in enumerate(SPECIAL.split())}


def small_whisper(seed=0, generation=None, **changes):
    """A checkpoint's files by name, with random weights."""
    config = {
        "model_type": "whisper", "num_mel_bins": 80, "d_model": 32, "vocab_size": 9000,
        "max_source_positions": 1500, "max_target_positions": 32,
    }  # fmt: skip
    for side in ("encoder", "decoder"):
        config |= {f"{side}_attention_heads": 1, f"{side}_layers": 1, f"{side}_ffn_dim": 32}
    config |= changes
    shapes = {"encoder.conv1": (32, 80, 3), "encoder.conv2": (32, 32, 3)}
    for side, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        shapes[f"{side}.layer_norm"] = (32,)
        for layer in (f"{side}.layers.{n}" for n in range(config[f"{side}_layers"])):
            matrices = ["fc1", "fc2", *(f"{name}.{part}_proj" for name in attentions for part in (*"qkv", "out"))]
            shapes |= {f"{layer}.{name}": (32, 32) for name in matrices}
            shapes |= {f"{layer}.{name}_layer_norm": (32,) for name in ("final", *attentions)}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()} | {f"{name}.bias": (32,) for name in shapes}
    shapes["encoder.embed_positions.weight"] = (config["max_source_positions"], 32)
    shapes["decoder.embed_positions.weight"] = (32, 32)
    shapes["decoder.embed_tokens.weight"] = (config["vocab_size"], 32)
    random = np.random.default_rng(seed)
    tokenizer = {
        "model": {"vocab": {chr(byte): byte for byte in range(END)}},
        "added_tokens": [{"content": f"<|{name}|>", "id": token} for name, token in TOKENS.items()],
    }
    settings = {"config.json": config, "tokenizer.json": tokenizer, "generation_config.json": generation}
    files = {name: json.dumps(content).encode() for name, content in settings.items() if content is not None}
    return files | {WEIGHTS: save({name: random.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()})}


def write_folder(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


class Hub(ThreadingHTTPServer):
    """It has the same commits under every repository's name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs = {}, {}
        self.requests = 0
        self.sent = []  # each file's name, and the offset from which it was asked for
        self.after_listing = lambda: None
        self.damages = False
        self.stall_at = None  # an offset in the weights, where they stop until `resumed` is set
        self.resumed = threading.Event()

    def push(self, files, ref="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit


def _describe(name, content):
    blob, size = hashlib.sha1(content).hexdigest(), len(content)
    about = {"rfilename": name, "path": name, "type": "file", "size": size, "blobId": blob, "oid": blob}
    if name == WEIGHTS:
        digest = hashlib.sha256(content).hexdigest()
        about["lfs"] = {"sha256": digest, "oid": digest, "size": size, "pointerSize": 130}
    return about


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests += 1
        asked = re.fullmatch(r"(?:/api/models)?/[^/]+/[^/]+(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        kind, revision, name = asked.groups()
        revision = unquote(revision or "main")
        commit = hub.refs.get(revision, revision)
        if commit not in hub.commits:
            self._reply(404, b"", {"X-Error-Code": "RevisionNotFound"} if hub.commits else {})
        elif name == WEIGHTS and self.command == "GET" and not self.path.endswith("?cdn"):
            self._reply(302, b"", {"Location": f"{hub.url}{path}?cdn"})
        elif kind == "resolve":
            self._send_file(commit, name)
        else:
            listed = [_describe(*file) for file in hub.commits[commit].items()]
            hub.after_listing()
            about = listed if kind == "tree" else {"id": "a/b", "sha": commit, "siblings": listed}
            self._reply(200, json.dumps(about).encode(), {})

    do_HEAD = do_GET

    def _send_file(self, commit, name):
        hub, content = self.server, self.server.commits[commit][name]
        about = _describe(name, content)
        headers = {"X-Repo-Commit": commit, "ETag": about.get("lfs", about)["oid"]}
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if self.command == "GET":
            hub.sent.append((name, start))
        if hub.damages and name == WEIGHTS:
            content = content[:-4] + bytes(4)
        self._reply(206 if start else 200, content[start:], headers, hub.stall_at if name == WEIGHTS else None)

    def _reply(self, status, body, headers, stall_at=None):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:stall_at])
            if stall_at:
                self.server.resumed.wait()

    def log_message(self, *_):
        pass
