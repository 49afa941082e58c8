"""All that core knows of the first-party plugins: how to install them."""

INSTALL_COMMANDS = {"cpu": "pip install ."}


def install_hint(plugin: str) -> str:
    command = INSTALL_COMMANDS.get(plugin)
    return f"Install transcribe-{plugin} from the project's folder with: {command}" if command else ""
