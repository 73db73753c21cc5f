"""Places one core's instructions in time, each as early as its data, room and engine allow."""

from __future__ import annotations

from collections import defaultdict
from copy import copy
from typing import Any, NamedTuple

from neuron_kit.estimate.calibration import Calibration
from neuron_kit.estimate.resources import Lane, Pool, Rotation, Tile, extent
from neuron_kit.estimate.timing import Timing, timing_of, transfer_time
from neuron_kit.nki.cost import Cost
from neuron_kit.nki.enums import PSUM, SBUF, Engine
from neuron_kit.nki.hardware import CORES, PARTITIONS, PSUM_BYTES
from neuron_kit.nki.instruction import Instruction
from neuron_kit.nki.isa.dma import dma_copy
from neuron_kit.nki.liveness import Lifetimes, room
from neuron_kit.nki.trace import Allocation, Loop, Site, Trace

#: The start of a step that never runs: the compiler drops it, or its loop has no trips.
DROPPED = -1.0


class Spill(NamedTuple):
    step: int
    start: float
    duration: float
    nbytes: int
    is_reload: bool


class Repeat(NamedTuple):
    """A device loop. Its first trip is scheduled, and the others are copies of it."""

    loop: Loop
    trips: int
    period: float


class CoreSchedule:
    """Times are nanoseconds from the kernel's first instruction."""

    def __init__(self, trace: Trace, constants: Calibration) -> None:
        self.trace = trace
        self.constants = constants
        #: The trace's steps, each with the engine that it was given.
        self.steps = list(trace.steps)
        self.timings: dict[Instruction, Timing] = {}
        self.starts = [DROPPED] * len(trace.steps)
        #: The step whose result each step waited for longest, or -1.
        self.causes = [-1] * len(trace.steps)
        #: When each DMA's bytes start to move, by step.
        self.transfers: dict[int, float] = {}
        #: How much longer than its timing a throttled step takes.
        self.throttled: dict[int, float] = {}
        #: The loads that are left out because they repeat a recent one.
        self.repeated_loads: list[int] = []
        self._warmth = 0.0
        self._rotations: dict[Site | None, Rotation] = defaultdict(Rotation)
        self.spills: list[Spill] = []
        #: Inner loops first.
        self.repeats: list[Repeat] = []
        self.sbuf = Pool(CORES[trace.target.generation].sbuf_usable_bytes)
        self.psum = Pool(PSUM_BYTES)
        self.end = 0.0
        self._lanes = {engine: Lane(round(constants.reorder_gaps)) for engine in Engine}
        self._plans: dict[Instruction, tuple[Any, ...]] = {}
        self._tiles: dict[Allocation, Tile] = {}
        self._loads: dict[tuple[Any, ...], tuple[int, float]] = {}
        lifetimes = Lifetimes(trace)
        self._last_steps, self._written = lifetimes.last, lifetimes.written
        #: The allocations that order instructions.
        self._ordered = {
            each for each in self._written if each in lifetimes.read or each.layout.on_chip
        }
        self._run_all()

    def runs(self) -> list[int]:
        """How often the device loops around each step run it."""
        runs = [1] * len(self.starts)
        for (first, end, _), trips, _ in self.repeats:
            runs[first:end] = [count * trips for count in runs[first:end]]
        return runs

    def _run_all(self) -> None:
        """All engines meet where a device loop begins and where each of its trips ends."""
        loops = [loop for loop in self.trace.loops if loop.end > loop.start]
        # The next to begin comes last. Of loops with the same body, the outer is traced later.
        waiting = sorted(loops, key=lambda loop: (-loop.start, loop.end))
        self._run_range(0, len(self.trace.steps), waiting)

    def _run_range(self, first: int, end: int, waiting: list[Loop]) -> None:
        while waiting and waiting[-1].start < end:
            loop = waiting.pop()
            self._run(first, loop.start)
            first, began = loop.end, self.end
            if loop.trips == 0:
                while waiting and waiting[-1].start < loop.end:
                    waiting.pop()
                continue
            self._run_range(loop.start, loop.end, waiting)
            repeat = Repeat(loop, loop.trips or 1, self.end - began)
            self.repeats.append(repeat)
            self.end = began + repeat.trips * repeat.period
        self._run(first, end)

    def _plan(self, form: Instruction) -> tuple[Any, ...]:
        timing = self.timings[form] = timing_of(form, self.constants)
        layouts = {form.positions[name]: layout for name, layout in form.operands.items()}
        accesses = [
            (at, at in form.writes, layout.row or 1 << 62, layout.itemsize, *extent(layout))
            for at, layout in layouts.items()
        ]
        loads = type(form) is dma_copy and form.dst.on_chip and not form.src.on_chip
        source = form.reads[0] if loads and not layouts[form.reads[0]].indirect else None
        moved = None
        if form.suits_scalar():
            twin: Any = copy(form)
            twin.engine = Engine.scalar
            moved = twin, *self._plan(twin)[:2]
        plan = self._lanes[timing.engine], timing.duration, timing.transfer, accesses, source, moved
        self._plans[form] = plan
        return plan

    def _run(self, first: int, stop: int) -> None:
        # This loop runs on every save, once for each instruction, so it calls as little as it can.
        steps, plans, tiles, loads = self.steps, self._plans, self._tiles, self._loads
        starts, causes, ever_written = self.starts, self.causes, self._written
        dma, constants = self._lanes[Engine.dma], self.constants
        handover, window = constants.handover_ns, constants.reuse_window
        floor = latest = self.end
        tensor_lane = self._lanes[Engine.tensor]
        warm_up, warmth = constants.warm_up_ns, self._warmth
        loads.clear()
        for index in range(first, stop):
            form, site, values = steps[index]
            lane, duration, transfer, accesses, source, moved = plans.get(form) or self._plan(form)
            ready, cause, touched = floor, -1, []
            for position, writes, row, itemsize, low, high in accesses:
                tensor = values[position]
                allocation = tensor.allocation
                tile = tiles.get(allocation)
                if tile is None:
                    if allocation not in self._ordered:
                        continue
                    tile = self._open(allocation, index, floor, high - low)
                if tensor.layout is allocation.layout:
                    cell, after = 0, len(tile.read)
                else:
                    at = tensor.offset % row * itemsize
                    cell, after = tile.cut(at + low, 1), tile.cut(at + high, 0)
                written = tile.written
                if writes:
                    time = tile.read[cell] if after - cell == 1 else max(tile.read[cell:after])
                    if time > ready:
                        ready = time
                    # Writes keep their order without a handover. DMAs fill a tile side by side.
                    if not transfer and written[cell] - handover > ready:
                        ready, cause = written[cell] - handover, tile.writers[cell]
                else:
                    time = written[cell] if after - cell == 1 else max(written[cell:after])
                    if time > ready:
                        ready, cause = time, tile.writers[written.index(time, cell)]
                touched.append((tile, writes, cell, after, len(written)))

            writer, earlier = index, None
            if source is not None and values[source].allocation not in ever_written:
                tensor = values[source]
                key = tensor.allocation, tensor.offset, form
                earlier = loads.get(key)
            else:
                key = None
            if earlier and index - earlier[0] <= window:
                writer, end = earlier
                self.repeated_loads.append(index)
            else:
                if (
                    moved
                    and max(ready, moved[1].free) + moved[2] < max(ready, lane.free) + duration
                ):
                    form, lane, duration = moved
                    steps[index] = form, site, values
                elif lane is tensor_lane:
                    if ready > lane.free:
                        warmth = max(0, warmth - (ready - lane.free) * constants.cooling)
                    if warmth < warm_up:
                        extra = self.throttled[index] = min(duration, warm_up - warmth)
                        duration += extra
                        warmth = min(warm_up, warmth + duration)
                starts[index] = start = lane.book(ready, duration)
                causes[index] = cause
                if transfer:
                    self.transfers[index] = start = dma.book(start + duration, transfer)
                    end = start + transfer + constants.dma_latency_ns
                    if key:
                        loads[key] = index, end
                else:
                    end = start + duration + handover
                if end > latest:
                    latest = end

            for tile, writes, cell, after, cells in touched:
                times = tile.written if writes else tile.read
                # Another operand in the same tile may have cut it since.
                after += len(times) - cells
                while cell < after:
                    if end > times[cell]:
                        times[cell] = end
                        if writes:
                            tile.writers[cell] = writer
                    cell += 1
                if end > tile.used:
                    tile.used = end
                if tile.last_step == index and tile.pool:
                    self._close(tile, index)
        self.end, self._warmth = max(latest, dma.free), warmth

    def _open(self, allocation: Allocation, index: int, floor: float, at_once: int) -> Tile:
        layout = allocation.layout
        width = layout.row * layout.itemsize or layout.nbytes
        pool = self.sbuf if layout.buffer is SBUF else self.psum if layout.buffer is PSUM else None
        size, ready = width, floor
        if pool:
            size = room(layout)
            ready, spilled = pool.take(size, at_once)
            ready = max(ready, self._rotations[allocation.site].take(self.constants.buffers))
            if spilled and pool is self.sbuf:
                self._spill(index, spilled, max(ready, floor), is_reload=False)
        tile = self._tiles[allocation] = Tile(
            allocation, self._last_steps[allocation], width, ready
        )
        tile.pool, tile.size = pool, size
        return tile

    def _close(self, tile: Tile, index: int) -> None:
        assert tile.pool is not None
        reloaded = tile.pool.give(tile.size, tile.used)
        if reloaded and tile.pool is self.sbuf:
            self._spill(index, reloaded, tile.used, is_reload=True)
        self._rotations[tile.allocation.site].give(tile.used)
        tile.pool = None

    def _spill(self, index: int, width: int, ready: float, is_reload: bool) -> None:
        cost = Cost(nbytes=width * PARTITIONS, descriptors=PARTITIONS)
        duration = transfer_time(cost, self.trace.target, self.constants)
        # Nothing can be evicted before the work that is already under way has been issued.
        ready = max(ready, self.starts[index - 1])
        start = self._lanes[Engine.dma].book(ready, duration)
        self.spills.append(Spill(index, start, duration, cost.nbytes, is_reload))
