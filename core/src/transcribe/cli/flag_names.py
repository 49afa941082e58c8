"""The library's errors name its keywords. On the command line, they should name the flags."""

import re

import click

QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""  # the user's own text


def with_flags(message: str, command: click.Command) -> str:
    """A keyword that is also a plain word counts only in "NAME must", "Leave out NAME" and "NAME=VALUE"."""
    flags = {option.name: option.opts[-1] for option in command.params if isinstance(option, click.Option)}

    def replace(match: re.Match[str]) -> str:
        name, equals = match["name"], match["equals"]
        if name not in flags:
            return match[0]
        before, after = message[: match.start()], message[match.end() :]
        if "_" in name or equals or after.startswith(" must ") or before.endswith("Leave out "):
            return flags[name] + " " * bool(equals)
        return match[0]

    return re.sub(rf"{QUOTED}|(?<![\w./\\-])(?P<name>\w+)(?![./\\-]?\w)(?P<equals>=?)", replace, message)
