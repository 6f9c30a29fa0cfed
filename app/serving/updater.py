"""Keeping a process's view current: from Redis as slices arrive, and from SQL in any case."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVarTuple

from app.domain.errors import UnavailableError
from app.domain.values import CLOCK_SKEW, Micros, micros_at
from app.services.access import Keyring
from app.services.deployment import Deployment
from app.services.experiment_results import Results
from app.services.experiments import ActiveExperiment
from app.services.interactions import InteractionWriter
from app.services.preview import why_none_is_open
from app.services.shelf_figures import ListCounter
from app.services.snapshots import Fault, active_row, fault_of, stored_snapshots
from app.services.status import move_clock, push_slice
from app.serving.interaction_store import InteractionStore
from app.serving.plans import Plan, Planner
from app.serving.view import RequestContext, View, load_serving_snapshot, open_view
from app.store.sql.database import server_of
from app.store.sql.head import Head, read_head
from app.store.sql.writes import Write
from app.telemetry import Outage, log

POLLS_PER_SLICE = 4
RETRY_SECONDS = 30.0  # before a refused snapshot is tried again
LOCK_SECONDS = 15.0  # that a write waits for the ones ahead of it

Arguments = TypeVarTuple("Arguments")
Turn = Callable[[], AbstractContextManager[None]]
"""Held while a view loads, so that the processes of one server do not all compile its kernels."""


@contextmanager
def _locked(lock: "threading.Lock") -> Iterator[None]:
    if not lock.acquire(timeout=LOCK_SECONDS):
        raise UnavailableError("too many writes are waiting for the database")
    try:
        yield
    finally:
        lock.release()


class ViewUpdater:
    def __init__(self, deployment: Deployment, keyring: Keyring, warm: Callable[[View], None]) -> None:
        """Loads the first view. `warm` is given each view before it serves."""
        self.deployment, self.keyring, self.experiment = deployment, keyring, ActiveExperiment(deployment)
        self.planner, self.results = Planner(self.experiment), Results(deployment)
        self.list_counter = ListCounter(deployment)
        self.database_outage, self.redis_outage = Outage("database"), Outage("redis")
        self._push_outage = Outage("redis push")
        self._warm = warm
        self._changing, self._swapping, self._writing = threading.Lock(), threading.Lock(), threading.Lock()
        self._stop, self._swap_wanted = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._loaded: tuple[str | None, int] | None = None
        self._retry_at = float("inf")
        self._write_failed_at = -float("inf")
        self._controls_revision = -1
        self._preview_at: Micros | None = None
        self.snapshot_fault: Fault | None = None  # why the active snapshot does not serve
        # Under --workers, it starts a step in the server's other processes.
        self.relay: Callable[[Callable[..., None], tuple[Any, ...]], Future[None]] | None = None
        self.turn: Turn = nullcontext
        self.view: View
        self.head: Head
        self.interactions = InteractionStore(deployment)
        self.interaction_writer = InteractionWriter(
            deployment, partial(self.everywhere, ViewUpdater._reflect_interactions)
        )
        self.interactions.catch_up()
        self.adopt()
        self._redis_store = deployment.redis_store()

    def context(self) -> RequestContext:
        return self.view.at(self.deployment.clock())

    def everywhere(self, step: Callable[["ViewUpdater", *Arguments], None], *arguments: *Arguments) -> None:
        """Run one of this class's methods in every process of the server at once, and wait for them all."""
        others = self.relay and self.relay(step, arguments)
        step(self, *arguments)
        if others:
            others.result()

    def count_served(self, plan: Plan[Any]) -> None:
        """In memory, until the next flush."""
        if plan.arm is not None and plan.recipient is not None:
            self.experiment.expose(plan.recipient, plan.arm)
        if plan.shelf_name is not None:
            self.list_counter.count(plan.shelf_name)

    def flush(self) -> None:
        self.experiment.flush()
        self.list_counter.flush()

    def refresh(self) -> None:
        """Catch up with SQL. If it may have lost writes that the view holds, build a new view."""
        with _locked(self._changing):
            self._catch_up(self.view)
        if self.view.diverged:
            self.adopt()

    def _catch_up(self, view: View) -> None:
        try:
            with self.deployment.database.reading(patient=False) as connection:
                head = read_head(connection)
                self._preview_at = self.deployment.preview_time(connection, head)
                view.check_history(connection, head)
                if view.diverged or head.controls_revision != self._controls_revision:
                    self.keyring.load(connection)
                    self.planner.load(connection, afresh=view.diverged or self._controls_revision < 0)
                    self._controls_revision = -1 if view.diverged else head.controls_revision
                if not view.diverged:
                    self.experiment.catch_up(connection, head.arrived_at)
                    view.catch_up(connection, head)
                    self.head = head
        finally:
            self._publish(view)

    def _publish(self, view: View) -> None:
        """A manual clock may never move far enough for `renew`."""
        is_manual = self.deployment.manual_clock is not None
        view.catalogue.publish(self.deployment.clock(), exactly=is_manual, patient=not is_manual)

    def _must_rebuild(self, head: Head) -> bool:
        """Whether the view is missing or wrong, as when it holds a backer who has been scrubbed since."""
        if self._loaded is None or self._loaded[1] != head.scrub_revision:
            return True
        return self.view.diverged or self.view.preview_at != self._preview_at

    def _wants_swap(self, head: Head) -> bool:
        is_new = (head.snapshot_id, head.scrub_revision) != self._loaded
        return is_new or self._must_rebuild(head) or time.monotonic() > self._retry_at

    def adopt(self) -> None:
        """Serve the active snapshot. The old view serves, and stays current, until the new one is whole."""
        with self._swapping:
            if self._wants_swap(self._head_and_server()[0]):
                with self.turn():  # which may have taken long
                    self._load(*self._head_and_server())

    def _head_and_server(self) -> tuple[Head, str]:
        with self.deployment.database.reading(patient=False) as connection:
            return read_head(connection), server_of(connection)

    def _load(self, head: Head, server: str) -> None:
        snapshot_id, snapshot = load_serving_snapshot(self.deployment)
        is_active = snapshot_id == head.snapshot_id
        active = None if is_active else active_row(*stored_snapshots(self.deployment))
        self.snapshot_fault = active and (fault_of(self.deployment, active) or "damaged")
        if is_active or self._must_rebuild(head):  # otherwise, what is mapped already beats a fallback
            is_interim = snapshot_id is None and not is_active
            view = open_view(self.deployment, snapshot_id, snapshot, self.interactions, is_interim=is_interim)
            view.diverged = view.server != server  # the snapshot was another server's choice
            self._warm(view)
            with self._changing:
                self._controls_revision = -1
                self._catch_up(view)
                if view.diverged:
                    raise UnavailableError("the database server changed while a snapshot was loading")
                self.view = view
            log.info("serving", snapshot=snapshot_id)
        self._loaded = head.snapshot_id, head.scrub_revision
        self._retry_at = float("inf") if is_active else time.monotonic() + RETRY_SECONDS

    @contextmanager
    def write(self) -> Iterator[Write]:
        """A write transaction. When the block is left it has committed, and this server reflects it."""
        arrived_at = time.monotonic()
        # Writes take turns in SQL anyway. Waiting here keeps connections free for the follower.
        with _locked(self._writing):
            if self._write_failed_at > arrived_at:  # or each in the queue would wait out the outage in turn
                raise UnavailableError("the database is unavailable: the write before this one failed")
            view, seen = self.view, self.head.revision
            try:
                with self.deployment.write() as write:
                    server, went_back = server_of(write.connection), write.revision <= seen
                    if went_back or server != view.server:
                        view.diverged = True
                    yield write
            except UnavailableError:
                self._write_failed_at = time.monotonic()
                raise
        self.everywhere(ViewUpdater._reflect, write.revision, server, went_back)

    def _reflect(self, revision: int, server: str, went_back: bool) -> None:
        """A write to this database server. If its revision `went_back`, earlier writes were lost."""
        with _locked(self._changing):
            self.view.diverged |= went_back
            is_seen = self.view.server == server and not self.view.diverged and self.head.revision >= revision
        if not is_seen:
            self.refresh()
        if self.head.interactions_rewritten_in >= revision:
            self.interactions.catch_up()

    def _reflect_interactions(self) -> None:
        self.interactions.catch_up()

    def move_clock(self, now: Micros | None) -> None:
        """Afterwards this server serves the active snapshot, and a slice of every write at that time."""
        with _locked(self._writing):
            latest = move_clock(self.deployment, now)
            push_slice(self.deployment, self._redis_store, latest, self._push_outage)
        self.everywhere(ViewUpdater.reflect_all)

    def reflect_all(self) -> None:
        """The clock, the interactions, the records and the active snapshot, as SQL has them now."""
        self.deployment.read_clock()
        self.interactions.catch_up()
        self.refresh()
        if self._wants_swap(self.head):
            self.adopt()

    def start(self) -> None:
        if self.deployment.manual_clock:  # the stored slice may be of another time
            self.move_clock(None)
        if cause := why_none_is_open(self.deployment):
            log.warning("nothing to list", cause=cause)
        loops = self._follow, self._follow_interactions, self._swap
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def wait_for_status(self, since: Micros, seconds: float) -> None:
        """Until the view has a slice that is current for that time, or the seconds are up."""
        wanted = since - micros_at(self.deployment.settings.slice_seconds)
        give_up = time.monotonic() + seconds
        while time.monotonic() < give_up:
            if wanted <= (self.view.catalogue.as_of or 0) <= self.deployment.now() + CLOCK_SKEW:
                return
            time.sleep(0.02)

    def stop(self) -> None:
        self._stop.set()
        self._swap_wanted.set()
        for thread in self._threads:
            thread.join(timeout=2)
        with suppress(UnavailableError):
            self.flush()
        if self._redis_store:
            self._redis_store.close()

    def _pause(self) -> float:
        return min(self.deployment.settings.slice_seconds / POLLS_PER_SLICE, 0.5)

    def _follow_interactions(self) -> None:
        """Apart from the view, since a large import of them must not hold up slices."""
        outage = Outage("interactions")
        while not self._stop.wait(self._pause()):
            with outage.watching():
                self.interactions.catch_up()

    def _follow(self) -> None:
        pause, renewal = self._pause(), Outage("scoring state")
        while not self._stop.is_set():
            due = time.monotonic() + pause
            if not self._listen(pause):
                self._stop.wait(due - time.monotonic())
            with self.database_outage.watching():
                self.refresh()
                if self._wants_swap(self.head):
                    self._swap_wanted.set()
            with renewal.watching():
                if self.deployment.manual_clock is None:
                    self.view.catalogue.renew(self.deployment.clock, self._changing)

    def _listen(self, wait: float) -> bool:
        """Whether Redis brought the view up to date within the wait."""
        if self._redis_store is None or self.redis_outage.backing_off():
            return False
        with self.redis_outage.watching():
            view = self.view
            if newer := self._redis_store.read_after(view.slice_version, wait):
                with self._changing:
                    view.offer_slices(newer)
                    self._publish(view)
                return view.slice_version >= newer[-1].version
        return False

    def _swap(self) -> None:
        """Loading snapshots and storing what was served are slow, and must not hold up slices."""
        outage = Outage("snapshot swap")
        while not self._stop.is_set():
            with outage.watching():
                if self._swap_wanted.wait(1.0) and not self._stop.is_set():
                    self._swap_wanted.clear()
                    self.adopt()
                self.flush()
            if outage.ongoing:
                self._stop.wait(1.0)
