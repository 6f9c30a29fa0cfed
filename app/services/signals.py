"""How every process ends when it is told to."""

import signal


def interrupt_on_sigterm() -> None:
    """Let SIGTERM unwind the main thread as Ctrl-C does. Repeats must not cut the clean-up short."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
