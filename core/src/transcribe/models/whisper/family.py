"""Whisper, as the pipeline sees it."""

from transcribe.backends.stages import Runtime
from transcribe.errors import OptionError
from transcribe.ggml import Tensor, graph_input
from transcribe.models.family import Encoding, Features, Samples, check_language
from transcribe.models.model_file import ModelFile
from transcribe.models.weights import Weights
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.decoder import WhisperDecoder
from transcribe.models.whisper.features import LogMel
from transcribe.models.whisper.heads import choose_heads
from transcribe.models.whisper.network import AudioEncoder, TextDecoder
from transcribe.models.whisper.search import prompt_tokens
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.options import Options


class Whisper:
    def __init__(self, file: ModelFile, runtime: Runtime) -> None:
        self.config = config = WhisperConfig(**file.config)
        self.window_seconds = config.encoder_positions * SECONDS_PER_POSITION
        self._log_mel = LogMel(config.mel_bands, 2 * config.encoder_positions)
        self._encoder_stage, decoder_stage = runtime.stage("encoder"), runtime.stage("decoder")
        self._pair_type = self._encoder_stage.policy.cross_cache_type
        encoder_weights, decoder_weights = Weights(file, self._encoder_stage), Weights(file, decoder_stage)
        self.encoder = AudioEncoder(encoder_weights, config)
        text_decoder = TextDecoder(decoder_weights, config)
        decoder_weights.load()
        encoder_weights.load()
        self.vocabulary = Tokenizer(file)
        self.decoder = WhisperDecoder(text_decoder, config, self.vocabulary, decoder_stage)

    def check(self, options: Options) -> None:
        languages = self.config.languages
        if not languages and (options.language not in (None, "en") or options.task == "translate"):
            raise OptionError('this model knows only English. Use one without ".en" for other languages.')
        check_language(options.language, languages)
        prompt_tokens(options, self.config, self.vocabulary)
        choose_heads(options.alignment_heads, self.config)

    def features(self, samples: Samples) -> Features:
        return self._log_mel(samples)

    def encode(self, features: Features) -> Encoding:
        return self._encoder_stage.graphs.get(self._build).run({"mel": features})

    def _build(self) -> list[Tensor]:
        encoded = self.encoder(graph_input("mel", self._log_mel.shape))
        return [pairs.astype(self._pair_type).contiguous() for pairs in self.encoder.cross_pairs(encoded)]
