"""transcribe doctor"""

import json
from dataclasses import asdict

import click

from transcribe.cli.console import emit


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
def doctor(as_json: bool) -> int:
    """Check plugins, versions, drivers, hardware and caches, and say how to fix what is wrong."""
    from transcribe.diagnosis.doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            emit(f"{'PROBLEM' if finding.fix else 'ok':<8} {finding.subject}: {finding.text}\n")
            emit(f"{'':<8} fix: {finding.fix}\n" if finding.fix else "")
    if as_json:
        emit(json.dumps(list(map(asdict, findings))) + "\n")
    return int(any(finding.fix for finding in findings))
