"""Writes a new backend's package from the templates."""

import re
from pathlib import Path

from transcribe.backends.plugins import INSTALL_COMMANDS
from transcribe.errors import OptionError, TranscribeError

TEMPLATES = Path(__file__).with_name("templates")
SUFFIX = ".in"  # keeps the template's files from being taken for this package's own
TAKEN = {*INSTALL_COMMANDS, "all", "auto", "core", "not", "suite"}


def write_backend(name: str, parent: Path, *, in_python: bool = False) -> Path:
    if not re.fullmatch(r"[a-z][a-z0-9]{0,30}(-[a-z0-9]{1,30}){0,3}", name):
        raise OptionError(f"{name!r} cannot name a backend. Use lower-case letters, digits and dashes, as in my-npu.")
    if name in TAKEN:
        raise OptionError(f"the name {name} is taken. Choose another.")
    folder = parent / f"transcribe-{name}"

    def filled(text: str) -> str:
        return text.replace("@name@", name).replace("@module@", f"transcribe_{name.replace('-', '_')}")

    try:
        folder.mkdir()
        for template in (TEMPLATES / "both", TEMPLATES / ("python" if in_python else "compiled")):
            for source in template.rglob(f"*{SUFFIX}"):
                target = folder / filled(source.relative_to(template).as_posix()).removesuffix(SUFFIX)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(filled(source.read_text("utf-8")), "utf-8")
    except OSError as error:
        raise TranscribeError(f"cannot create {folder}: {error.strerror}") from None
    return folder
