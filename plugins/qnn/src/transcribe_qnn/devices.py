"""The devices that QNN's libraries stand for."""

import os
from dataclasses import dataclass
from pathlib import Path

import onnxruntime_qnn

from transcribe.plugin import DeviceType, Unavailable
from transcribe_qnn import system
from transcribe_qnn.socs import EMULATED, Soc, find_soc


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    library: str
    type: DeviceType
    on_arm: bool | None  # None for either
    automatic: bool
    is_htp: bool = False
    half: bool = True  # whether it computes in fp16


ROWS = (
    Row("npu", "Hexagon NPU", "QnnHtp", DeviceType.IGPU, on_arm=True, automatic=True, is_htp=True),
    Row("gpu", "Adreno GPU", "QnnGpu", DeviceType.IGPU, on_arm=True, automatic=True),
    Row("emulator", "Hexagon NPU emulator", "QnnHtp", DeviceType.IGPU, on_arm=False, automatic=False, is_htp=True),
    # Only Qualcomm's full SDK has this one, and it is a reference, not a fast path.
    Row("cpu", "QNN's CPU library", "QnnCpu", DeviceType.ACCEL, on_arm=None, automatic=False, half=False),
)


@dataclass(frozen=True)
class Target:
    """A row whose library is here."""

    row: Row
    library: Path
    soc: Soc | None  # None leaves it to QNN

    @property
    def description(self) -> str:
        return f"{self.row.description} (HTP v{self.soc.htp}, {self.soc.name})" if self.soc else self.row.description

    @property
    def problem(self) -> str | None:
        if self.soc and not self.soc.has_float:
            return f"the NPU of the {self.soc.name} has no float support, and our graphs are in fp16."
        return None

    def identity(self) -> str:
        """Changes with anything that a compiled graph depends on, besides the graph."""
        about = self.library.stat()
        return repr((self, about.st_size, about.st_mtime_ns, onnxruntime_qnn.__version__, system.qualcomm_chip()))


def find_targets() -> list[Target] | Unavailable:
    own, named = os.environ.get("TRANSCRIBE_QNN_LIBRARIES"), os.environ.get("TRANSCRIBE_QNN_SOC")
    if own and not Path(own).is_dir():
        return Unavailable(f"TRANSCRIBE_QNN_LIBRARIES names {own}, which is not a folder")
    if named and not find_soc(named):
        return Unavailable(f"TRANSCRIBE_QNN_SOC names {named}, which is not a chip that we know", "Try sm8650 or x1e.")
    soc = find_soc(named or system.qualcomm_chip()) or (None if system.IS_ARM else EMULATED)
    folders = [Path(folder).resolve() for folder in (own, Path(onnxruntime_qnn.get_qnn_htp_path()).parent) if folder]
    targets = []
    for row in ROWS:
        found = [path for folder in folders if (path := folder / system.library_name(row.library)).exists()]
        if found and row.on_arm in (None, system.IS_ARM):
            targets.append(Target(row, found[0], soc if row.is_htp else None))
    return targets or Unavailable("library not found: QNN has none for this machine", "Reinstall onnxruntime-qnn.")
