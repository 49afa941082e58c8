"""transcribe check"""

import json
import secrets
from dataclasses import asdict

import click

from transcribe.cli.console import emit
from transcribe.conformance import TIME_LIMIT, all_checks, find_device, run_check

ROW = "{:<16} {:>6} {:>8} {:>5}\n"


@click.command()
@click.argument("device")
@click.option("--op", "checks", multiple=True, help="Only this op, or lifecycle, or model.")
@click.option("--seed", type=click.IntRange(0), help="For shapes and values.  [default: a new one]")
@click.option("--timeout", type=click.FloatRange(0.1, 1e6), default=TIME_LIMIT, help="Seconds for each case.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
def check(device: str, checks: tuple[str, ...], seed: int | None, timeout: float, as_json: bool) -> int:
    """Check that DEVICE computes every op that our models use correctly, or declines it."""
    device, seed = find_device(device, timeout), secrets.randbelow(10**6) if seed is None else seed
    outcomes = []
    for name in checks or all_checks():
        outcomes.append(outcome := run_check(device, name.lower(), seed, timeout))
        if not as_json:
            heading = f"{device}, seed {seed}\n" + ROW.format("check", "passed", "declined", "wrong")
            emit(heading * (len(outcomes) == 1))
            emit(ROW.format(outcome.check, outcome.passed, outcome.declined, len(outcome.wrong)))
    failed = [outcome for outcome in outcomes if outcome.wrong]
    if as_json:
        emit(json.dumps(list(map(asdict, outcomes))) + "\n")
    else:
        emit("".join(f"\n{outcome}\n" for outcome in failed) or "Nothing is wrong.\n")
    return int(bool(failed))
