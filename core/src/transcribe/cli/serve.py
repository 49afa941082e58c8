"""transcribe serve"""

from pathlib import Path
from typing import Any

import click

from transcribe.cli import interrupts, loading
from transcribe.cli.allocator import return_freed_memory
from transcribe.cli.console import say
from transcribe.errors import TranscribeError
from transcribe.options import DEFAULT_MODEL
from transcribe.server.settings import Settings

POSITIVE = click.FloatRange(0, 1e9, min_open=True)


@click.command(context_settings={"show_default": True})
@loading.options
@click.option("--host", default=Settings.host, help="Any but a loopback address needs an API key.")
@click.option("--port", type=click.IntRange(0, 65535), default=Settings.port, help="0 takes a free one.")
@click.option(
    "--api-key", envvar="TRANSCRIBE_API_KEY", show_envvar=True, help="Other users can see a flag, and not the variable."
)
@click.option("--max-upload-mb", type=POSITIVE, default=Settings.max_upload_mb)
@click.option("--max-minutes", type=POSITIVE, default=Settings.max_minutes, help="Of audio in an upload.")
@click.option("--idle-seconds", type=POSITIVE, default=Settings.idle_seconds, help="For which a client may be silent.")
@click.option("--max-requests", type=click.IntRange(1), default=Settings.max_requests, help="Running or waiting.")
@click.option("--max-live", type=click.IntRange(0), default=Settings.max_live, help="WebSocket streams.")
def serve(**given: Any) -> None:
    """Serve OpenAI's audio API, live audio over a WebSocket, and a page at /."""
    return_freed_memory(1 << 20)
    load_options, rest = loading.split(given)
    settings = Settings(**rest)
    try:
        from transcribe.server.running import bind, run_server
    except ImportError as error:
        fix = 'In the project\'s folder: pip install ".[serve]"'
        raise TranscribeError(f"the server needs an extra, for want of {error.name}. {fix}") from None
    from transcribe.model import load

    name = load_options.get("model", DEFAULT_MODEL)
    with bind(settings) as listener, load(**load_options) as model:
        loading.announce_devices(model)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        say(f"Serving on http://{host}:{listener.getsockname()[1]}")
        interrupts.hand_over()
        run_server(model, Path(name).resolve().name if Path(name).exists() else name, settings, listener)
