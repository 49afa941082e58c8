"""How graphs are shaped for the device that runs them."""

from dataclasses import dataclass, replace

from transcribe.backends.device import BackendKind
from transcribe.ggml import DType


@dataclass(frozen=True)
class GraphPolicy:
    weight_type: DType | None  # of linear layers; None keeps the file's
    convolution_type: DType | None
    packing: str | None  # an extra buffer type of the primary, which takes both of those as the file has them
    flash_attention: bool
    exact_attention: bool  # if not, a backend may round inside attention
    key_type: DType  # of keys and values that are used at once
    self_cache_type: DType
    cross_cache_type: DType
    batch_size: int  # windows that are decoded together, if memory allows
    pool_padding: bool | None = False  # of short windows; None is only for models on which it costs nothing
    graph_bytes: int = 96 << 20  # for the graphs that a stage keeps
    key_multiple: int = 1  # cached keys are padded to this, and a mask hides the padding
    packed_rows: bool = False  # whether the device can also look up the rows of a packed matrix
    encoder_batch: int = 1  # whole windows that are encoded together, when as many are waiting
    reuse_graphs: bool = False  # a new graph costs more than padding to a shape that has one
    feeding_threads: int = 1  # that detect speech and compute features at once; each takes some memory
    group_threads: int | None = None  # with twice as many threads, groups of them take windows side by side


# What `load` has short names for.
EXACT = {"pool_padding": False}
LOW_MEMORY = {"batch_size": 1, "graph_bytes": 4 << 20, "encoder_batch": 1, "feeding_threads": 1, "group_threads": None}

WEIGHT_FIELDS = ("weight_type", "convolution_type", "packing", "packed_rows")
WEIGHT_TYPES = {"auto": None, "float32": DType.F32, "int8": DType.Q8_0, "int5": DType.Q5_0, "int4": DType.Q4_0}

CPU_POLICY = GraphPolicy(
    weight_type=None,
    convolution_type=DType.F32,
    packing=None,
    flash_attention=True,
    exact_attention=True,
    key_type=DType.F32,
    self_cache_type=DType.F16,
    cross_cache_type=DType.F16,
    batch_size=6,
    group_threads=8,
)
GPU_POLICY = replace(
    CPU_POLICY,
    convolution_type=None,
    key_type=DType.F16,
    batch_size=64,
    graph_bytes=1 << 30,
    key_multiple=256,
    encoder_batch=4,
    reuse_graphs=True,
    feeding_threads=4,
    group_threads=None,
)


def default_policy(kind: BackendKind, weights: str) -> GraphPolicy:
    """`weights` is the user's choice, a key of WEIGHT_TYPES."""
    policy = replace(CPU_POLICY if kind is BackendKind.CPU else GPU_POLICY, weight_type=WEIGHT_TYPES[weights])
    if kind is BackendKind.CPU and weights == "float32":
        return replace(policy, self_cache_type=DType.F32, cross_cache_type=DType.F32)
    # Fused attention is the op that an unfamiliar backend most often lacks, and each use would cost a trip to the CPU.
    return replace(policy, flash_attention=kind is not BackendKind.OTHER_GPU)
