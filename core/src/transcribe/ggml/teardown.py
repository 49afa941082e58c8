"""The one place that frees native objects."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

logger = logging.getLogger(__name__)


class Freeable(Protocol):
    def free(self) -> None: ...


class Teardown:
    """Frees what it owns in reverse order of creation, exactly once, and never raises."""

    def __init__(self) -> None:
        self._steps: dict[object, tuple[str, Callable[[], object]]] = {}

    def own[Handle: Freeable](self, handle: Handle, label: str) -> Handle:
        self._steps[handle] = (label, handle.free)
        return handle

    def scope(self) -> Teardown:
        """A part that can be closed early. Otherwise it is closed in its turn."""
        part = Teardown()
        self._steps[part] = ("a scope", part.close)
        part._steps[self] = ("a scope", partial(self._steps.pop, part, None))
        return part

    def close(self) -> None:
        while self._steps:
            _, (label, step) = self._steps.popitem()
            try:
                step()
            except Exception as error:
                logger.warning("could not free %s: %s", label, error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
