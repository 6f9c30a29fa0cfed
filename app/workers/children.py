"""Child processes that never outlive their parent, however it ends."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.domain.errors import CrowdRecError
from app.services.deployment import Deployment
from app.services.signals import interrupt_on_sigterm
from app.settings import load_settings
from app.telemetry import configure_logging, log

GRACE_SECONDS = 4.0
RESTART_SECONDS = 1.0


class Child:
    """Runs a module that calls `run_as_child`. Its settings are this process's environment."""

    def __init__(self, module: str, *arguments: str) -> None:
        # -P: a folder named `app` in the working directory must not be taken for this package.
        command = [sys.executable, "-P", "-m", module, *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)

    def exit_code(self) -> int | None:
        return self._process.poll()

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        self._process.terminate()
        try:
            self._process.communicate(timeout=grace)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


@contextmanager
def supervised_worker() -> Iterator[None]:
    stop = threading.Event()

    def supervise() -> None:
        while not stop.is_set():
            child = Child("app.workers.worker")
            while child.exit_code() is None and not stop.wait(0.2):
                pass
            child.stop()
            if not stop.is_set():
                log.error("the worker stopped, and will be restarted", exit_code=child.exit_code())
                stop.wait(RESTART_SECONDS)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent writes nothing, so this returns when its end closes
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(GRACE_SECONDS)
    os._exit(1)


def run_as_child(work: Callable[[Deployment], None]) -> None:
    interrupt_on_sigterm()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        settings = load_settings()
        configure_logging(settings.log_level)
        work(Deployment.open(settings))
    except KeyboardInterrupt:
        pass
    except Exception as error:
        expected = isinstance(error, CrowdRecError)
        log.error("stopped", part=work.__name__, cause=str(error), exc_info=not expected)
        sys.exit(1)
