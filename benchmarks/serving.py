"""A server in its own process, for benchmarks and tests."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import openai
import psutil


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    port: int
    temporary: Path  # its folder for temporary files

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self, key: str = "unused") -> openai.OpenAI:
        http = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=http)


@contextmanager
def serve(*arguments: object, **variables: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as temporary:
        command = [sys.executable, "-m", "transcribe", "serve", "--port", "0", *map(str, arguments)]
        env = os.environ | {"TMPDIR": temporary} | variables
        process = psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            line = next(line for line in process.stdout if line.startswith("Serving on"))
            yield Server(process, int(line.rpartition(":")[2]), Path(temporary))
        finally:
            if process.poll() is None:
                process.kill()
            process.communicate()
