"""Defers SIGINT and SIGTERM around libraries that crash on `KeyboardInterrupt` or swallow it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_pending_signals: list[int] = []


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Record SIGINT and SIGTERM during the block, and deliver the first one at its end."""
    if threading.current_thread() is not threading.main_thread():  # only it receives signals
        yield
        return
    previous_handlers = {
        number: signal.signal(number, lambda number, _: _pending_signals.append(number))
        for number in STOP_SIGNALS
        if callable(signal.getsignal(number))  # only Python's handlers raise inside a library
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if _pending_signals:
            first_signal = _pending_signals[0]
            _pending_signals.clear()
            signal.raise_signal(first_signal)


def raise_if_interrupted() -> None:
    """Raise `KeyboardInterrupt` if a signal is pending. Call it where stopping is safe."""
    if _pending_signals:
        raise KeyboardInterrupt
