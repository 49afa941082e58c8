"""The public object: a loaded model."""

import functools
import os
import pickle
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self, Unpack

from transcribe.backends.explanation import explain_runtime
from transcribe.backends.placement import Placement
from transcribe.backends.plan import AUTO, BackendPlan
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.policy import EXACT, LOW_MEMORY, GraphPolicy
from transcribe.backends.stages import Runtime
from transcribe.backends.threads import choose_threads
from transcribe.errors import DeviceError, OptionError, unknown_choice
from transcribe.models.cache import open_model
from transcribe.models.families import load_family, offer_for, offers
from transcribe.models.family import Family
from transcribe.models.vad import VAD_STAGE, VoiceDetector
from transcribe.options import DEFAULT_MODEL, OptionKeywords, Options
from transcribe.pipeline import flow
from transcribe.pipeline.audio import Audio
from transcribe.pipeline.job import Engine, Job
from transcribe.pipeline.many import transcribe_many
from transcribe.pipeline.transcription import Transcription
from transcribe.pipeline.worker import Workers
from transcribe.results import Result

if TYPE_CHECKING:
    from transcribe.pipeline.live import Stream
    from transcribe.pipeline.live_audio import LiveAudio


class Model:
    """Made by `load`. Any number of threads may use it at once, and they share its batches."""

    def __init__(
        self,
        copies: Sequence[tuple[Family, Runtime]],
        detector: VoiceDetector,
        main_stage: str,
        recipe: Mapping[str, Any],
    ) -> None:
        family, runtime = copies[0]
        self.plans: Mapping[str, BackendPlan] = {name: stage.plan for name, stage in runtime.stages.items()}
        self.policies: Mapping[str, GraphPolicy] = {name: stage.policy for name, stage in runtime.stages.items()}
        self.plan = self.plans[main_stage]
        self.abilities = family.abilities
        self.threads = runtime.threads
        self._runtime, self._recipe = runtime, pickle.dumps(recipe)
        feeding_threads = min(self.threads, self.policies[main_stage].feeding_threads * len(copies))
        self._engine = Engine(family, detector, Workers(copies), feeding_threads)
        self._finalizer = weakref.finalize(self._engine, self._engine.workers.stop)  # it lives as long as its work

    @property
    def batch_size(self) -> int:
        """How many windows are decoded together."""
        return self._engine.family.decoder.capacity * len(self._engine.workers)

    def transcribe(self, audio: Audio, **options: Unpack[OptionKeywords]) -> Result:
        """`audio` is a path, a binary file or an array. The options are the fields of `Options`."""
        with self.segments(audio, **options) as transcription:
            return transcription.result()

    async def transcribe_async(self, audio: Audio, **options: Unpack[OptionKeywords]) -> Result:
        """Leaves the event loop free. Cancelling it stops the work."""
        return await self.segments(audio, **options)

    def segments(self, audio: Audio, **options: Unpack[OptionKeywords]) -> Transcription:
        """Yields segments as they are finished."""
        job = Job(self._engine, self._check(options))
        return Transcription(audio, job.options, flow.transcribe(audio, job), job.cancel)

    def transcribe_many(
        self, recordings: Iterable[Audio], **options: Unpack[OptionKeywords]
    ) -> Iterator[Transcription]:
        """Fills batches across recordings. One that fails, or is closed, affects no other."""
        if isinstance(recordings, str | os.PathLike):
            raise OptionError("transcribe_many takes a list of recordings, not one path")
        return transcribe_many(recordings, self._check(options), self._engine)

    # The quotes keep inspect.signature working, since these names are imported late.
    def stream(self, audio: "LiveAudio", **options: Unpack[OptionKeywords]) -> "Stream":  # noqa: UP037
        """Yields provisional and final text while `audio` arrives: chunks of any size, or a pipe in any format."""
        from transcribe.pipeline.live import Stream

        return Stream(audio, Job(self._engine, self._check(options)))

    def explain(self) -> str:
        """What runs where, and why. If loaded with `explain=True`, also each op's time in the work so far."""
        return explain_runtime(self._runtime)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        """A model that is sent to another process is loaded there, once."""
        return _load_once, (self._recipe,)

    def _check(self, options: OptionKeywords) -> Options:
        checked = Options.from_keywords(options)
        self._engine.workers.check()
        self._engine.family.check(checked)
        return checked


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str | None = None,
    threads: int | None = None,
    weights: str = "auto",
    exact: bool = False,
    low_memory: bool = False,
    placement: Mapping[str, str] | None = None,
    explain: bool = False,
    **policy: Any,
) -> Model:
    """Loads a model by its short name, hub id, folder or file. `policy` overrides fields of `GraphPolicy`."""
    _check_names(policy)
    requested = str(device or os.environ.get("TRANSCRIBE_DEVICE") or AUTO).strip().lower()
    policy = {**(EXACT if exact else {}), **(LOW_MEMORY if low_memory else {}), **policy}
    rules = Placement(placement)
    rules.check([VAD_STAGE, *dict.fromkeys(stage for offer in offers() for stage in offer.stages)])  # before a download
    runtime = Runtime(installed_plugins(), requested, choose_threads(threads), weights, policy, rules, explain)
    try:
        file = open_model(model)
        stages = offer_for(file.family, file.path).stages
        rules.check([VAD_STAGE, *stages])
        recipe = {"model": file.path.absolute(), "device": requested, "threads": threads, "weights": weights, **policy}
        recipe["placement"] = dict(placement or {})
        try:
            copies = [(load_family(file, runtime), runtime)]
            for replica in (runtime.replica() for _ in range(1, runtime.groups)):
                copies.append((load_family(file, replica), replica))
            return Model(copies, VoiceDetector(runtime.stage(VAD_STAGE, is_helper=True)), stages[0], recipe)
        except MemoryError:
            raise DeviceError(
                f'"{model}" does not fit in memory. Use a smaller model, int4 weights or another device.'
            ) from None
        except (ValueError, RuntimeError) as error:
            raise DeviceError(f'the device could not load "{model}": {error}') from error
    except BaseException:
        runtime.teardown.close()
        raise


def _check_names(policy: Mapping[str, Any]) -> None:
    """A misspelt argument of `load` ends up among the policy's fields."""
    known = ["model", *(load.__kwdefaults__ or ()), *(field.name for field in fields(GraphPolicy))]
    for name in policy:
        if name in (field.name for field in fields(Options)):
            raise OptionError(f"{name!r} is an option of a transcription. Give it to model.transcribe, not to load.")
        if name not in known:
            raise OptionError(unknown_choice("argument", name, known))


def _load_once(recipe: bytes) -> Model:
    if not (model := _load_in(os.getpid(), recipe))._finalizer.alive:
        _load_in.cache_clear()
        return _load_once(recipe)
    return model


@functools.lru_cache(maxsize=2)
def _load_in(process: int, recipe: bytes) -> Model:
    return load(**pickle.loads(recipe))
