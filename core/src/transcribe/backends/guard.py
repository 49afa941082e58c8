"""Keeps one plugin's fault inside a hook from the others."""

import logging
from collections.abc import Generator, Sequence
from typing import Any

import pluggy

from transcribe.backends.device import BackendKind, BackendOffer, Device, Unavailable
from transcribe.backends.hookspecs import FamilyOffer
from transcribe.backends.policy import GraphPolicy
from transcribe.errors import describe

logger = logging.getLogger(__name__)

ANSWER_TYPES: dict[str, Any] = {
    "transcribe_backends": BackendOffer | Unavailable,
    "transcribe_families": FamilyOffer,
    "transcribe_classify": BackendKind,
    "transcribe_probe_order": [Device],
    "transcribe_build_scheduler": [Device],
    "transcribe_graph_policy": GraphPolicy,
}


class Guard:
    """Stands around one implementation of a hook. If that raises or answers nonsense, the call goes on without it."""

    def __init__(self, hook: pluggy.HookCaller, implementation: pluggy.HookImpl) -> None:
        self._hook, self._plugin, self._function = hook.name, implementation.plugin_name, implementation.function
        self._expected = ANSWER_TYPES[hook.name]
        collects = hook.spec is not None and not hook.spec.opts["firstresult"]
        self._expected_of_wrapper = [self._expected] if collects else self._expected

    def call(self, *args: object, **kwargs: object) -> object:
        try:
            answer = self._function(*args, **kwargs)
            return answer if answer is None else _checked(answer, self._expected)
        except Exception as error:
            self._warn(error)
            return None

    def wrap(self, *args: object, **kwargs: object) -> Generator[None, Any, object]:
        try:
            wrapper: Any = self._function(*args, **kwargs)
            next(wrapper)
        except Exception as error:
            self._warn(error)
            return (yield)
        given = yield
        is_old_style = isinstance(given, pluggy.Result)
        answer = given.get_result() if is_old_style else given
        try:
            changed = _finish(wrapper, given)
            return _checked(given.get_result() if is_old_style else changed, self._expected_of_wrapper)
        except Exception as error:
            self._warn(error)
            if is_old_style:
                given.force_result(answer)
            return answer

    def _warn(self, error: Exception) -> None:
        logger.warning("plugin %s failed in %s: %s", self._plugin, self._hook, describe(error))


def _finish(wrapper: Generator[None, object, object], answer: object) -> object:
    try:
        wrapper.send(answer)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("it yields twice")


def _checked(answer: object, expected: Any) -> Any:
    """`expected` is a type, or a list of one for any sequence of that."""
    if isinstance(expected, list):
        is_sound = isinstance(answer, Sequence) and all(isinstance(item, expected[0]) for item in answer)
    else:
        is_sound = isinstance(answer, expected)
    if not is_sound:
        raise TypeError(f"it returned {answer!r}")
    return answer
