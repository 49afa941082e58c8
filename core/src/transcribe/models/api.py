"""The API for model families. docs/families.md describes it."""

from transcribe.backends.policy import GraphPolicy
from transcribe.backends.stages import Runtime, Stage
from transcribe.ggml import DType, RawTensor, Tensor, bucket, graph_input
from transcribe.models.checkpoint import Checkpoint
from transcribe.models.conformer_conversion import ConformerConverter
from transcribe.models.conversion import check_settings, computed, explained, joined, narrow, take_from
from transcribe.models.family import (
    SAMPLE_RATE,
    Abilities,
    Confidence,
    Decoder,
    Encoding,
    Family,
    Features,
    Hypothesis,
    Request,
    Samples,
)
from transcribe.models.frame_decoder import CtcDecoder, Frames
from transcribe.models.frame_segments import FrameModel
from transcribe.models.layers import (
    Convolution,
    ConvolutionModule,
    Depthwise,
    FeedForward,
    LayerNorm,
    Linear,
    Padding,
    attend,
    likeliest,
    lstm_step,
    split_heads,
)
from transcribe.models.mel import MelSpectrogram, htk_filters, slaney_filters
from transcribe.models.model_file import Conversion, LazyTensor, ModelFile
from transcribe.models.vocabulary import Vocabulary, sentencepiece_tokens
from transcribe.models.weights import Weights

__all__ = [
    "SAMPLE_RATE",
    "Abilities",
    "Checkpoint",
    "Confidence",
    "ConformerConverter",
    "Conversion",
    "Convolution",
    "ConvolutionModule",
    "CtcDecoder",
    "DType",
    "Decoder",
    "Depthwise",
    "Encoding",
    "Family",
    "Features",
    "FeedForward",
    "FrameModel",
    "Frames",
    "GraphPolicy",
    "Hypothesis",
    "LayerNorm",
    "LazyTensor",
    "Linear",
    "MelSpectrogram",
    "ModelFile",
    "Padding",
    "RawTensor",
    "Request",
    "Runtime",
    "Samples",
    "Stage",
    "Tensor",
    "Vocabulary",
    "Weights",
    "attend",
    "bucket",
    "check_settings",
    "computed",
    "explained",
    "graph_input",
    "htk_filters",
    "joined",
    "likeliest",
    "lstm_step",
    "narrow",
    "sentencepiece_tokens",
    "slaney_filters",
    "split_heads",
    "take_from",
]
