"""Takes a command line that was written for openai/whisper."""

import logging
from collections.abc import Callable
from typing import Any

import click

from transcribe.cli import arguments
from transcribe.errors import OptionError

logger = logging.getLogger(__name__)

RETRIES = "bad windows are found and decoded again by other rules"
SEARCH = "the search has no such setting. Leave it out."
PUNCTUATION = "punctuation always joins the word beside it. Leave it out."

# Each has a type, the values that ask for nothing (whisper's default, or what we always do), and a reason.
# These steer machinery of whisper's whose job is done in another way, so another value gets a warning.
UNUSED: dict[str, tuple[Any, tuple[object, ...], str]] = {
    "verbose": (bool, (True, False), ""),
    "model_dir": (str, (), "models are kept in the cache, which TRANSCRIBE_CACHE moves"),
    "condition_on_previous_text": (bool, (False,), "windows are decoded together, so none sees the text before it"),
    "carry_initial_prompt": (bool, (True,), "the prompt is given to every window"),
    "temperature_increment_on_fallback": (float, (0.2,), RETRIES),
    "compression_ratio_threshold": (float, (2.4,), RETRIES),
    "logprob_threshold": (float, (-1,), RETRIES),
    "no_speech_threshold": (float, (0.6,), "a voice detector finds the speech, unless --no-vad is given"),
    "hallucination_silence_threshold": (float, (), "silence is always passed over, unless --no-vad is given"),
}
# These ask for a result that we cannot give, so another value is refused.
REFUSED: dict[str, tuple[Any, tuple[object, ...], str]] = {
    "patience": (float, (1,), SEARCH),
    "length_penalty": (float, (), SEARCH),
    "suppress_tokens": (str, ("-1",), "the model's own list is always used. Leave it out."),
    "prepend_punctuations": (str, ("\"'“¿([{-",), PUNCTUATION),
    "append_punctuations": (str, ("\"'.。,，!！?？:：”)]}、",), PUNCTUATION),  # noqa: RUF001
}
TRANSLATED: dict[str, Any] = {"fp16": bool, "best_of": int, "clip_timestamps": str}
# whisper's flags that are ours too, and of them, those to which it gives "None" for no value.
SHARED = ("model", "device", "output_dir", "output_format", "task", "language", "temperature", "initial_prompt")
OPTIONAL = ("beam_size", "threads", "max_line_width", "max_line_count", "max_words_per_line")
SWITCHES = ("word_timestamps", "highlight_words")

TYPES = {name: about[0] for name, about in (UNUSED | REFUSED).items()} | TRANSLATED


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _respelt(args, self.params))


def options[F: Callable[..., object]](command: F) -> F:
    for name, type in TYPES.items():
        command = click.option(f"--{name.replace('_', '-')}", type=type, hidden=True)(command)
    return command


def _respelt(given: list[str], parameters: list[click.Parameter]) -> list[str]:
    """What argparse and whisper take, and click does not: short forms, None, and True or False after a switch."""
    ours = {flag: option for option in parameters if isinstance(option, click.Option) for flag in option.opts}
    respelt, rest = [], list(given)
    while rest and rest[0] != "--":
        flag, equals, value = (argument := rest.pop(0)).partition("=")
        if not (option := ours.get(flag.replace("_", "-")) or ours.get(_in_full(flag))):
            respelt.append(argument)
            continue
        flag = option.opts[-1] if flag.startswith("--") else flag
        takes_next = option.name in SWITCHES and rest[:1] in (["True"], ["False"], ["true"], ["false"])
        if not equals and rest and (takes_next or not option.is_flag):
            equals, value = "=", rest.pop(0)
        if not equals:
            respelt.append(flag)
        elif option.name in SWITCHES:
            respelt += [flag] if click.BOOL.convert(value, option, None) else []
        elif not _asks_for_default(str(option.name), value):
            respelt += [f"{flag}={value}"] if flag.startswith("--") else [flag, value]
    return respelt + rest


def _in_full(flag: str) -> str:
    names = (f"--{name}" for name in {*TYPES, *SHARED, *OPTIONAL, *SWITCHES})
    matches = [name for name in names if name.startswith(flag)]
    return matches[0].replace("_", "-") if len(matches) == 1 else ""


def _asks_for_default(name: str, value: str) -> bool:
    is_optional = name in OPTIONAL or TYPES.get(name) in (int, float)
    return (is_optional and value == "None") or (name, value) == ("threads", "0")


def translate(given: dict[str, Any]) -> dict[str, Any]:
    """Turns whisper's own options into ours. An option that was not given is None."""
    ours = {name: value for name, value in given.items() if name not in TYPES}
    for name, (_, harmless, reason) in (REFUSED | UNUSED).items():
        if given[name] not in (None, *harmless):
            flag = f"--{name.replace('_', '-')}"
            if name in REFUSED:
                raise OptionError(f"cannot honour {flag} {given[name]!r}: {reason}")
            logger.warning("%s has no effect: %s", flag, reason)
    if given["fp16"] is False:
        if ours["weights"] not in (None, "float32"):
            raise OptionError("give either --fp16 False or --weights")
        ours["weights"] = "float32"
    if ours["temperature"]:  # whisper uses best_of only when it samples, and beams only when it does not
        if given["best_of"] not in (None, 1):
            logger.warning("--best-of has no effect: one sequence is sampled")
        if ours["beam_size"] not in (None, 1):
            logger.warning("--beam-size has no effect with a --temperature above 0")
            ours["beam_size"] = None
    if given["clip_timestamps"]:
        if ours["start"] is not None or ours["end"] is not None:
            raise OptionError("give either --clip-timestamps or --start and --end")
        ours |= _clip(given["clip_timestamps"])
    return ours


def _clip(text: str) -> dict[str, float]:
    try:
        times = [arguments.seconds(time) for time in text.split(",")]
    except ValueError as error:
        raise OptionError(f"--clip-timestamps: {error}") from None
    if len(times) > 2:
        raise OptionError("--clip-timestamps takes one range, START or START,END. Run once for each.")
    return dict(zip(("start", "end"), times, strict=False))
