"""All that core knows of the first-party plugins: how to install them."""

import sys

INSTALL_COMMANDS = {
    "cpu": "pip install .",
    **{name: f'pip install ".[{name}]"' for name in ("cuda", "metal", "qnn", "vulkan")},
}
NEWEST_PYTHON = {"qnn": (3, 14)}  # for which the libraries that a plugin needs are built


def python_note(plugin: str) -> str:
    """Empty unless this Python is too new for the plugin."""
    newest, running = NEWEST_PYTHON.get(plugin), sys.version_info[:2]
    if newest is None or running <= newest:
        return ""
    return "transcribe-{} needs an environment with Python {}.{}, and this is {}.{}. ".format(plugin, *newest, *running)


def install_hint(plugin: str) -> str:
    if not (command := INSTALL_COMMANDS.get(plugin)):
        return ""
    return f"{python_note(plugin)}Install transcribe-{plugin} from the project's folder with: {command}"
