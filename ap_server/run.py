"""One run at the AP: wait for the nodes, play rounds, checkpoint, and roll back after a fault."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from airloom_core.channel.air import Air
from airloom_core.datasets.held_out import held_out_devices
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import fingerprint, partition
from airloom_core.errors import RunFailed
from airloom_core.events import Emit
from airloom_core.formats.checkpoint import Checkpoint
from airloom_core.formats.folder import FORMAT_VERSION, RunFolder
from airloom_core.formats.footprint import Footprint, forget_modules
from airloom_core.formats.identity import Identity
from airloom_core.formats.records import Listener, Records, RoundRow
from airloom_core.formats.summary import (
    last_metrics,
    save_model,
    summarise,
    summarise_records,
    summary_as_left,
    versions,
)
from airloom_core.learning.catalogue import Shape, build_model
from airloom_core.learning.shape import examples_of
from airloom_core.links.catalogue import build_link
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import is_built_in
from airloom_core.wire.chunks import CHUNK_BYTES, MAX_MESSAGE_BYTES
from airloom_core.world.world import World
from ap_server.control.episode_link import RemotePolicy
from ap_server.control.policies import build_policy
from ap_server.engine.backhaul import Backhaul
from ap_server.engine.context import Context
from ap_server.engine.events import EventQueue, Pacer
from ap_server.engine.exchange import Exchange, NodeLost
from ap_server.engine.roster import Roster
from ap_server.engine.uavs import UavLedger
from ap_server.loops.buffered import BufferedLoop
from ap_server.loops.centralized.loop import CentralizedLoop
from ap_server.loops.federated import FederatedLoop
from ap_server.loops.flower import Sizes
from ap_server.loops.loop import Loop

_PROGRESS_EVERY_S = 0.1
_FEWEST_ROLLBACKS = 3  # a round may well take longer than recovery.wait_s
_MODELS_IN_A_MESSAGE = 8  # room for a device's state, and for a compressor that does not


@dataclass
class _Progress:
    """The last round's row, and the last scores, which that row may lack."""

    row: dict[str, Any] = field(default_factory=dict)
    accuracy: float | None = None
    loss: float | None = None
    libraries: dict[str, str] = field(default_factory=versions)
    """The versions that the run began with."""
    changed_libraries: list[str] = field(default_factory=list)
    first_format: int = FORMAT_VERSION

    def note_versions(self, now: dict[str, str]) -> None:
        changed = {name for name, version in self.libraries.items() if now.get(name, version) != version}
        self.changed_libraries = sorted({*self.changed_libraries, *changed})

    def notes(self) -> list[str]:
        notes = []
        if self.first_format < FORMAT_VERSION:
            notes.append(
                "begun by an earlier Airloom; faults fixed since then may change the rounds after its checkpoint"
            )
        if changed := self.changed_libraries:
            notes.append(f"resumed under another version of {', '.join(changed)}; an unbroken run may differ")
        return notes


class Run:
    def __init__(
        self,
        scenario: Scenario,
        folder: RunFolder,
        roster: Roster,
        exchange: Exchange,
        emit: Emit,
        listeners: Sequence[Listener],
        episode: RemotePolicy | None,
    ) -> None:
        self._scenario, self._folder, self._roster, self._exchange = scenario, folder, roster, exchange
        self._emit, self._listeners, self._episode = emit, listeners, episode
        self._origin = time.monotonic()
        self._last = RoundRow()
        self._progress = _Progress()
        self._loop: Loop | None = None
        self._furthest_round = 0
        self._setbacks_s: list[float] = []

        self._world = World(scenario)
        dataset = load(scenario)
        shards = partition(dataset, scenario)
        self._fingerprint = data = fingerprint(dataset, shards)
        self._identity = Identity.of(scenario, data)
        if scenario.evaluation.per_device:
            dataset = replace(dataset, held_out_devices=held_out_devices(dataset, shards, scenario))
        self._dataset = replace(dataset, train=examples_of(dataset))
        self._holdings_bytes = (
            8 * scenario.devices.count * (1 + dataset.outputs * (scenario.loop == "centralized"))
        )
        exchange.allow_messages(CHUNK_BYTES + self._holdings_bytes)
        roster.open(data)
        for note in dataset.notes:
            emit("note", text=note)

    def play(self, realtime: float | None, stop: threading.Event) -> None:
        """Go on from the folder's checkpoint, if it has one, to the end."""
        cause = "the run has not started"
        while True:
            checkpoint = Checkpoint.load(self._folder.checkpoint, self._identity)
            self._wait_for_nodes(cause)
            self._folder.drop_summary()
            if checkpoint.unkept:
                names = ", ".join(checkpoint.unkept[:5])
                self._emit("note", text=f"no checkpoint can hold {names}; replaying the run from its start")
            # Rows that other software recorded may differ, so they are dropped and not compared.
            replays = checkpoint.same_software
            try:
                records = Records(self._folder.path, checkpoint.marks, self._listeners, replays=replays)
                with closing(records):
                    loop = self._start_epoch(checkpoint, records)
                    del checkpoint
                    pacer = Pacer(realtime, self._last.virtual_time_s, stop) if realtime else None
                    self._play_rounds(loop, records, pacer, checkpoint_first=not replays)
                    records.check_replayed()
                    if self._episode and isinstance(loop, FederatedLoop):
                        self._episode.show(loop.observe(self._last.round + 1), done=True)
                    return
            except NodeLost as lost:
                cause = str(lost)
                self._count_setback(cause, stop)

    def _count_setback(self, cause: str, stop: threading.Event) -> None:
        times_s, wait_s = self._setbacks_s, self._scenario.recovery.wait_s
        times_s.append(time.monotonic())
        if len(times_s) == 1:
            self._emit("note", text=f"{cause}; rolling back to the last checkpoint")
        elif len(times_s) >= _FEWEST_ROLLBACKS:
            if times_s[-1] - times_s[0] > wait_s:
                raise RunFailed(f"{cause}, and the run has got no further in {wait_s:g} s (recovery.wait_s)")
            stop.wait(0.2)

    def summary(self, status: str, error: Exception | None) -> dict[str, Any]:
        """Write the model as it stands, and say what the run came to."""
        if self._loop is None or self._last.round < self._furthest_round:
            # An earlier attempt got further, so its records give the summary.
            return summary_as_left(self._folder, self._scenario, error)
        last = replace(self._last, accuracy=self._progress.accuracy, loss=self._progress.loss)
        summary = summarise(self._scenario, status, last, str(error) if error else None)
        summary |= last_metrics(self._folder, self._scenario)
        summary["data_fingerprint"] = self._fingerprint
        if last.round:
            summary["model_sha256"] = save_model(self._folder, self._loop.weights, self._dataset)
            summary |= self._loop.finish(last)
        summary["notes"] = [*summary["notes"], *self._progress.notes()]
        world_notes = self._world.notes(last.virtual_time_s)
        for note in [*world_notes, *summary["notes"]]:
            self._emit("note", text=note)
        summary["notes"] = [*self._dataset.notes, *world_notes, *summary["notes"]]
        return summary

    def _wait_for_nodes(self, cause: str) -> None:
        wait_s = self._scenario.recovery.wait_s
        give_up = time.monotonic() + wait_s
        left_s = 0.0
        while names := [seat.name for seat in self._exchange.missing(left_s)]:
            self._emit("missing", names=names)
            if (left_s := give_up - time.monotonic()) <= 0:
                listed = ", ".join(names[:10])
                raise RunFailed(f"{listed} did not join within {wait_s:g} s (recovery.wait_s); {cause}")
        self._emit("joined")

    def _start_epoch(self, checkpoint: Checkpoint, records: Records) -> Loop:
        if self._loop is not None:
            forget_modules(self._scenario.code_sha256)
        loop = self._build_loop(records)
        self._progress = _Progress()
        self._footprint = Footprint(self._scenario.code_sha256, self._users_parts(loop))
        checkpoint.restore(self._parts(loop))
        self._last = RoundRow(**self._progress.row)
        loop.context.events.now_s = self._last.virtual_time_s
        self._progress.note_versions(versions())
        if self._loop is None:
            recorded = summarise_records(self._folder, self._scenario)
            self._origin -= recorded["wall_time_s"]
            self._furthest_round = recorded["rounds"]
        self._loop = loop
        room = (
            2 * CHUNK_BYTES
            + _MODELS_IN_A_MESSAGE * loop.weights.nbytes
            + int(loop.context.samples.max())
            + self._holdings_bytes
        )
        loop.share_work()
        self._exchange.start_epoch(checkpoint.device_states(), min(room, MAX_MESSAGE_BYTES))
        loop.start()
        return loop

    def _build_loop(self, records: Records) -> Loop:
        scenario, world = self._scenario, self._world
        world.start_over()
        context = Context(
            scenario=scenario,
            dataset=self._dataset,
            model=build_model(scenario, Shape.of(self._dataset)),
            samples=self._roster.samples(),
            world=world,
            air=Air(scenario, world),
            link=build_link(scenario),
            backhaul=Backhaul(scenario, world),
            events=EventQueue(),
            exchange=self._exchange,
            records=records,
        )
        if scenario.loop == "centralized":
            return CentralizedLoop(context, self._roster.class_counts())
        loop_class = BufferedLoop if scenario.buffer else FederatedLoop
        return loop_class(context, self._episode or build_policy(scenario))

    def _parts(self, loop: Loop) -> dict[str, object]:
        world = {
            "batteries": self._world.batteries,
            "flights": self._world.flights,
            "backhaul": loop.context.backhaul,
        }
        sizes = {"sizes": Sizes(loop.context.samples)} if self._scenario.flower.client else {}
        return {"progress": self._progress, **world, **sizes, **self._users_parts(loop)}

    def _users_parts(self, loop: Loop) -> dict[str, object]:
        """The checkpoint's parts that can hold users' code."""
        link = loop.context.link
        if not is_built_in(link):
            return {**loop.parts(), "channel.uplink": link}
        transceiver = getattr(link, "transceiver", None)
        return {**loop.parts(), **({"channel.transceiver": transceiver} if transceiver else {})}

    def _play_rounds(
        self, loop: Loop, records: Records, pacer: Pacer | None, *, checkpoint_first: bool
    ) -> None:
        # The first round is checkpointed too, so that a policy that cannot be fails at once.
        every_s = self._scenario.recovery.checkpoint_every_s
        next_checkpoint = 0.0 if checkpoint_first else time.monotonic() + every_s
        uavs = UavLedger(loop.context) if self._scenario.uses_relay else None
        next_progress = 0.0
        done = loop.fraction_done(self._last)
        while done < 1:
            with np.errstate(all="ignore"):  # the loops check what is not finite
                row, transmissions = loop.play_round(self._last)
            uav_rows = uavs.add(row, self._last) if uavs else []
            if pacer:
                pacer.wait_until(row.virtual_time_s)
            now = time.monotonic()
            row.energy_j = row.compute_energy_j + row.radio_energy_j
            row.wall_time_s = now - self._origin
            records.add_round(row, transmissions, uav_rows, self._world.batteries.devices_j)
            self._last = row
            progress = self._progress
            done = loop.fraction_done(row)
            if row.loss is not None:
                progress.accuracy, progress.loss = row.accuracy, row.loss
            if row.round > self._furthest_round:
                self._furthest_round = row.round
                self._setbacks_s = []
            if now >= next_progress or done == 1:
                self._emit(
                    "progress", round=row.round, fraction=done, accuracy=progress.accuracy, loss=progress.loss
                )
                next_progress = now + _PROGRESS_EVERY_S
            if now >= next_checkpoint:
                self._checkpoint(loop, records)
                next_checkpoint = time.monotonic() + every_s

    def _checkpoint(self, loop: Loop, records: Records) -> None:
        self._progress.row = asdict(self._last)
        path = self._folder.checkpoint
        identity = self._identity.stored()
        marks = records.sync()
        if unkept := self._footprint.changes(self._users_parts(loop)):
            Checkpoint(unkept=unkept).save(path, identity)
            return
        checkpoint = Checkpoint(marks)
        checkpoint.keep(self._parts(loop))
        checkpoint.save(path, identity, self._exchange.save_states())
