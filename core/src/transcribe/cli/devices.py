"""transcribe devices"""

import json

import click

import transcribe
from transcribe.cli.console import emit, say


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
def devices(as_json: bool) -> None:
    """List every device, and why it cannot be used if it cannot."""
    from transcribe.backends.plugins import install_hint

    found = transcribe.devices()
    if as_json:
        fields = ("name", "plugin", "usable", "reason", "automatic", "description", "memory")
        emit(json.dumps([{name: getattr(d, name) for name in fields} | {"kind": d.kind.label} for d in found]) + "\n")
    else:
        for device in found:
            about = device.description if device.usable else f"not usable: {device.reason}"
            about += "" if device.automatic or not device.usable else " (used only when named)"
            emit(f"{device.name:<16} {device.kind.label:<8} {about}\n")
    if not found:
        say(f"There are no devices, because no plugin is installed. {install_hint('cpu')}")
