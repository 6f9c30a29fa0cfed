"""How every process ends when it is told to."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


def _ignore_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, a handler is not passed on by exec


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the block as Ctrl-C does. A repeat or a late one lets the clean-up finish."""

    def interrupt(*_: object) -> None:
        _ignore_sigterm()
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        _ignore_sigterm()
