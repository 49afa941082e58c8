"""Qualcomm's chips."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Soc:
    name: str
    pattern: str  # what a device tree or Windows calls it
    model: int  # QNN's number for it
    htp: int  # the version of its NPU
    has_float: bool = True


SOCS = (
    Soc("Snapdragon X Elite or Plus", r"x1[ep]|sc8380|hamoa", 60, 73),
    Soc("Snapdragon 8 Elite Gen 5", r"sm8850|kaanapali", 87, 81),
    Soc("Snapdragon 8 Elite", r"sm8750", 69, 79),
    Soc("Snapdragon 8 Gen 3", r"sm8650", 57, 75),
    Soc("Snapdragon 8 Gen 2", r"(sm|qcs)8550", 43, 73),
    Soc("Snapdragon 8+ Gen 1", r"sm8475", 42, 69),
    Soc("Snapdragon 8 Gen 1", r"sm8450", 36, 69),
    Soc("QCS9100", r"qcs9100", 77, 73),
    Soc("QCS6490", r"qc[sm]6490|sc7280|sm7325", 35, 68, has_float=False),
)
EMULATED = SOCS[0]


def find_soc(text: str) -> Soc | None:
    return next((soc for soc in SOCS if re.search(soc.pattern, text, re.IGNORECASE)), None)
