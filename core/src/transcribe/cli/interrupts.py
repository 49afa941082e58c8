"""Ctrl-C, and the signals by which a scheduler, a container or a closing terminal asks for the same."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

_received: list[int] = []
_actions: list[Callable[[], object]] = []


@contextmanager
def handled() -> Iterator[list[int]]:
    """Each raises KeyboardInterrupt, unless it is ignored, as under nohup. Yields a list of those that came."""
    _received.clear()
    with ExitStack() as stack:
        for number in SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield _received


def interrupt(number: int, _frame: object) -> None:
    """Only Ctrl-C counts a second time: `timeout` and a closing terminal each send their signal twice."""
    _received.append(number)
    is_first = len(_received) == 1
    if is_first and _actions:
        _actions[-1]()
    elif is_first or number == signal.SIGINT:
        raise KeyboardInterrupt


@contextmanager
def calling(action: Callable[[], object]) -> Iterator[None]:
    """In this block, the first interrupt calls `action` and does not raise."""
    _actions.append(action)
    try:
        yield
    finally:
        _actions.pop()


@contextmanager
def postponed() -> Iterator[None]:
    """The first interrupt waits for the end of this block."""
    waiting: list[bool] = []
    with calling(lambda: waiting.append(True)):
        yield
    if waiting:
        raise KeyboardInterrupt


def hand_over() -> None:
    """To uvicorn, which does not know SIGHUP. At SIGTERM it stops in good order, then dies of it as systemd expects."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for number in SIGNALS:
        if number.name == "SIGHUP" and signal.getsignal(number) is interrupt:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGTERM))
