"""All that core knows of the first-party plugins: how to install them."""

INSTALL_COMMANDS = {
    "cpu": "pip install .",
    **{name: f'pip install ".[{name}]"' for name in ("cuda", "metal", "qnn", "vulkan")},
}


def install_hint(plugin: str) -> str:
    command = INSTALL_COMMANDS.get(plugin)
    return f"Install transcribe-{plugin} from the project's folder with: {command}" if command else ""
