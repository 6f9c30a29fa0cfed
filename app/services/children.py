"""Child processes that never outlive their parent, however it ends."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from app.domain.errors import CrowdRecError
from app.numerics.memory import collect_rarely
from app.services.deployment import Deployment
from app.services.signals import interrupt_on_sigterm
from app.settings import load_settings
from app.telemetry import configure_logging, log

GRACE_SECONDS = 4.0
RESTART_SECONDS = 1.0
WATCH_SECONDS = 0.2


class Child:
    """Runs a module that calls `run_as_child`. Its settings are this process's environment."""

    def __init__(self, module: str, *arguments: str, files: Sequence[int] = ()) -> None:
        # -P: a folder named `app` in the working directory must not be taken for this package.
        command = [sys.executable, "-P", "-m", module, *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0, pass_fds=files)

    def exit_code(self) -> int | None:
        return self._process.poll()

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        self._process.terminate()
        try:
            self._process.communicate(timeout=grace)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def run_until(
        self, stop: threading.Event, grace: float = GRACE_SECONDS, watch: Callable[[], None] = lambda: None
    ) -> int | None:
        """Its exit code, once it has ended by itself or been stopped."""
        while self.exit_code() is None and not stop.wait(WATCH_SECONDS):
            watch()
        self.stop(grace)
        return self.exit_code()


@contextmanager
def supervised(
    name: str, run: Callable[[int, threading.Event], int | None], count: int = 1
) -> Iterator[None]:
    """Keep `count` children running. `run` starts the one with a number, and ends in `Child.run_until`."""
    stop = threading.Event()

    def supervise(number: int) -> None:
        while not stop.is_set():
            try:
                facts: dict[str, object] = {"exit_code": run(number, stop)}
            except OSError as error:  # such as no memory for another process
                facts = {"cause": str(error)}
            if not stop.is_set():
                log.error(f"{name} stopped, and will be restarted", **facts)
                stop.wait(RESTART_SECONDS)

    supervisors = [threading.Thread(target=supervise, args=[number]) for number in range(count)]
    try:
        for supervisor in supervisors:
            supervisor.start()
        yield
    finally:
        stop.set()
        for supervisor in filter(threading.Thread.is_alive, supervisors):
            supervisor.join()


def supervised_worker() -> AbstractContextManager[None]:
    return supervised("the worker", lambda _, stop: Child("app.workers.worker").run_until(stop))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent writes nothing, so this returns when its end closes
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(GRACE_SECONDS)
    os._exit(1)


def run_as_child(work: Callable[[Deployment], None]) -> None:
    with suppress(KeyboardInterrupt), interrupt_on_sigterm():
        collect_rarely()
        threading.Thread(target=_end_with_parent, daemon=True).start()
        try:
            settings = load_settings()
            configure_logging(settings.log_level)
            work(Deployment.open(settings))
        except Exception as error:
            expected = isinstance(error, CrowdRecError)
            log.error("stopped", part=work.__name__, cause=str(error), exc_info=not expected)
            sys.exit(1)
