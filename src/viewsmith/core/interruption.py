"""Turns SIGINT, SIGTERM and SIGHUP into a stop at a point where a training can be checkpointed."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# SIGALRM terminates a process that has not stopped this long after a stop signal.
STOP_TIMEOUT_SECONDS = 60


def raise_interrupt() -> None:
    """Raises KeyboardInterrupt, which is the default way to stop."""
    raise KeyboardInterrupt


@dataclass
class _StopState:
    stop_callback: Callable[[], None] = raise_interrupt
    is_requested: bool = False
    is_deferred: bool = False


_stop_state = _StopState()


def set_first_signal_handler(callback: Callable[[], None]) -> None:
    """Handles the first stop signal, and ignores later ones.

    A terminal, SLURM and a parent process may each forward the same request.

    Args:
        callback: The function to call on the first signal.
    """
    pending_callbacks = [callback]

    def handle_signal(*_: object) -> None:
        if pending_callbacks:
            pending_callbacks.pop()()

    for signal_number in STOP_SIGNALS:
        # A signal that is ignored, such as SIGHUP under nohup, stays ignored.
        if signal_number == signal.SIGTERM or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, handle_signal)


def install_stop_handlers(stop_callback: Callable[[], None] = raise_interrupt) -> None:
    """Makes stop signals end this process, at once or after the current `defer_interrupts` block.

    Args:
        stop_callback: The function that ends the process.
    """

    def request_stop() -> None:
        _stop_state.is_requested = True
        signal.alarm(STOP_TIMEOUT_SECONDS)
        if not _stop_state.is_deferred:
            stop_callback()

    _stop_state.stop_callback = stop_callback
    set_first_signal_handler(request_stop)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Defers a stop until the block calls `raise_if_interrupted` or ends."""
    _stop_state.is_deferred = True
    try:
        yield
    finally:
        _stop_state.is_deferred = False
        if _stop_state.is_requested:
            _stop_state.stop_callback()


def is_stop_requested() -> bool:
    """Returns whether this process has received a stop signal."""
    return _stop_state.is_requested


def raise_if_interrupted() -> None:
    """Raises KeyboardInterrupt if this process has received a stop signal."""
    if is_stop_requested():
        raise_interrupt()
