"""Writes a new backend's package from the template."""

import re
from pathlib import Path

from transcribe.backends.install_hints import INSTALL_COMMANDS
from transcribe.errors import OptionError, TranscribeError

TEMPLATE = Path(__file__).with_name("template")
SUFFIX = ".in"  # keeps the template's files from being taken for this package's own
TAKEN = {*INSTALL_COMMANDS, "all", "auto", "core", "not", "suite"}


def write_backend(name: str, parent: Path) -> Path:
    if not re.fullmatch(r"[a-z][a-z0-9]{0,30}(-[a-z0-9]{1,30}){0,3}", name):
        raise OptionError(f"{name!r} cannot name a backend. Use lower-case letters, digits and dashes, as in my-npu.")
    if name in TAKEN:
        raise OptionError(f"the name {name} is taken. Choose another.")
    folder = parent / f"transcribe-{name}"

    def filled(text: str) -> str:
        return text.replace("@name@", name).replace("@module@", f"transcribe_{name.replace('-', '_')}")

    try:
        folder.mkdir()
        for source in TEMPLATE.rglob(f"*{SUFFIX}"):
            target = folder / filled(source.relative_to(TEMPLATE).as_posix()).removesuffix(SUFFIX)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(filled(source.read_text("utf-8")), "utf-8")
    except OSError as error:
        raise TranscribeError(f"cannot create {folder}: {error.strerror}") from None
    return folder
