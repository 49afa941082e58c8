"""transcribe bench"""

import json
from dataclasses import asdict

import click

from transcribe.cli.console import emit, report_error, say
from transcribe.errors import DeviceError, OptionError, unknown_choice
from transcribe.options import DEFAULT_MODEL
from transcribe.tables import table


@click.command()
@click.argument("file", required=False)
@click.option("-d", "--device", help="[default: all that are not used only when named]")
@click.option("--op", "ops", multiple=True, help="Time only this op, with no model.")
@click.option("-m", "--model", default=DEFAULT_MODEL, show_default=True)
@click.option("--threads", type=int)
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
def bench(
    file: str | None, device: str | None, ops: tuple[str, ...], model: str, threads: int | None, as_json: bool
) -> int:
    """Time single ops, the encoder, a decoder step and the transcription of FILE or of a built-in sample."""
    from transcribe.backends.threads import choose_threads
    from transcribe.diagnosis.bench import SPEECH, Timing, devices_to_time, time_model, time_ops
    from transcribe.ggml import OPS

    if unknown := [op for op in ops if op.lower() not in OPS]:
        raise OptionError(unknown_choice("op", unknown[0], OPS))
    timings: list[Timing] = []
    threads, status = choose_threads(threads), 0
    for chosen in devices_to_time(device):
        say(f"Timing {chosen}: {chosen.description}")
        try:
            timings += time_ops(chosen, [op.lower() for op in ops] or OPS, threads)
            timings += [] if ops else time_model(chosen, model, threads, file or SPEECH)
        except (DeviceError, RuntimeError, ValueError, MemoryError) as error:
            report_error(f"{chosen} failed: {error}")
            status = 1
    if as_json:
        emit(json.dumps(list(map(asdict, timings))) + "\n")
    else:
        rows = [
            (
                t.device,
                t.work,
                "declined" if t.milliseconds is None else f"{t.milliseconds:8.3f}",
                t.rate or "",
                t.unit or "",
                t.detail,
            )
            for t in timings
        ]
        emit(table([("device", "work", f"{'ms':>8}", "rate", "", "on"), *rows]) + "\n")
    return status
