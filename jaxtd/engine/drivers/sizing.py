"""How many settings and seeds go into a block on a CPU, and how many of them step together.

A program has room for more rows and records than most blocks use, so that other counts need no new one.
"""

import math

from jaxtd.core.machine import has_wide_vectors
from jaxtd.engine.batch import BlockShape
from jaxtd.engine.budget import SMALL_STUDY_STEPS
from jaxtd.engine.drivers.base import Demand, Tiling, evenly, rounded_up
from jaxtd.engine.footprint import Footprint

MAX_LANES = 128
FEWEST_LANES = 4  # With fewer settings, stepping many seeds together gains more than sharing a trajectory.
# LLVM unrolls a short loop over lanes into scalar code, so a longer one can be faster.
SPARSE_LANES, DENSE_LANES = (1, 4, 16, 32, 48, 64, 96, 128), (1, 2, 4, 8, 32, 48, 64, 96, 128)
BRIEF_LANES = 32  # A study that is over at once anyway gets these for any settings, and so one program.
WIDTH = 64
LEAST_STEPS_TOGETHER = 2_000_000  # Fewer take under a tenth of a second anyway, and compile sooner alone.
# With narrow vectors, sparse runs save only a quarter of their time together, and compile for twice as long.
NARROW_VECTOR_FACTOR = 10
MOST_COPIED_BYTES = 16 << 10  # in a slot that is copied out at each episode's end
# In simple steps: a pass over the weights that is one vector long, one that is most of a step, and one that
# is vector work by itself.
SHORT_PASS, HEAVY_PASS, LONG_PASS = 0.5, 2, 16
MOST_SLOT_BYTES = 1 << 20
LEAST_BLOCKS = 4  # for each core, so that they finish together
LEAST_ROUNDS = 4  # of the slots that a block has room for, so that few of its runs are stragglers
BLOCK_STEPS = 20_000_000  # A block aims at this many simple steps: about a tenth of a second.
LONG_RUN = 500_000  # simple steps
ROOM_BYTES = 1 << 20  # for a block's records, and again for its rows; every slice copies them
CACHE_BYTES = 1 << 20


def tiling(run: Footprint, demand: Demand) -> Tiling:
    """Blocks that are small enough to finish often and to stay in a core's cache."""
    settings, seeds = demand.settings, demand.seeds
    fitting = max(1, demand.memory // (4 * run.bytes_with(demand.records)))
    # Rivals keep the other workers busy, unless runs are so long that one block could outlast them all.
    workers = demand.workers / (1 if demand.steps * _step_cost(run) >= LONG_RUN else demand.rivals)
    share = math.ceil(settings * seeds / max(workers, 1))
    together = _gains_together(run) and min(2 * share, fitting) >= WIDTH
    least_steps = LEAST_STEPS_TOGETHER * (
        NARROW_VECTOR_FACTOR if run.sparse and not has_wide_vectors() else 1
    )
    work = settings * seeds * demand.steps * _step_cost(run)
    is_small = work <= SMALL_STUDY_STEPS  # It then steps either together or alone, and compiles only that.
    together &= work >= least_steps and not (is_small and run.often_alone)
    # Where a pass over the weights is most of a step, a shared trajectory saves less than padding costs.
    heavy = _pass_cost(run) > HEAVY_PASS
    fewest_lanes = 32 if heavy else 2 if _pass_cost(run) > SHORT_PASS else FEWEST_LANES
    brief = int(BLOCK_STEPS / (demand.steps * _step_cost(run)))
    runs = min(brief, fitting, int(settings * seeds / (LEAST_BLOCKS * workers)))

    def in_lanes(across: int, lanes: int) -> Tiling:
        shape = _with_room(run, demand, lanes, width=1, least_rows=1)
        return Tiling(across, evenly(seeds, min(runs // across, _most_rows(shape, demand))), shape)

    if run.shares_trajectory and not (run.layered and _pass_cost(run) > LONG_PASS):
        trajectories = math.ceil(settings / BRIEF_LANES) * seeds
        is_brief = trajectories * demand.steps * _step_cost(run) < LEAST_STEPS_TOGETHER
        if is_brief and demand.fills_lanes and _idles_cheaply(run) and not heavy:
            return in_lanes(evenly(settings, BRIEF_LANES), BRIEF_LANES)
        if settings >= (fewest_lanes if together else 2):
            in_cache = MAX_LANES if run.sparse else max(32, CACHE_BYTES // (2 * run.weight_bytes + 1))
            in_memory = fitting // 4  # Padding can make four times as many.
            across = evenly(settings, min(MAX_LANES, in_cache, in_memory, share))
            counts = {*SPARSE_LANES} if run.sparse else {*DENSE_LANES}
            if run.costly_records:  # Idle lanes then cost more than a program for fewer.
                counts.add(8)
            return in_lanes(across, min(count for count in counts if count >= across))
    width = WIDTH if together else 1
    shape = _with_room(run, demand, 1, width, min(LEAST_ROUNDS * width, fitting) if together else 1)
    shape = shape._replace(never_alone=together and is_small)
    runs = min(max(runs, width), _most_rows(shape, demand))
    if runs < settings * seeds:
        runs -= runs % width
    across = evenly(settings, runs // min(seeds, runs))
    return Tiling(across, min(seeds, runs // across) if together else evenly(seeds, runs // across), shape)


def _gains_together(run: Footprint) -> bool:
    limit = MOST_COPIED_BYTES if run.often_alone else MOST_SLOT_BYTES
    return run.state_bytes <= limit and _pass_cost(run) <= LONG_PASS and not run.pacing_fields


def _idles_cheaply(run: Footprint) -> bool:
    """Whether idle lanes cost little. They do not where a dense step passes over a matrix, as LSTD's does."""
    limit = MOST_COPIED_BYTES if run.sparse else 8 * run.weight_bytes + 512
    return run.state_bytes <= limit and not run.costly_records


def _pass_cost(run: Footprint) -> float:
    """About how many simple steps it costs to pass over the weights, as a dense step does."""
    return 0 if run.sparse else run.weight_bytes / 128


def _step_cost(run: Footprint) -> float:
    """About how many simple steps one of the run's costs."""
    return 1 + _pass_cost(run) + run.weight_bytes / 65536  # The last is for waiting on memory.


def _with_room(run: Footprint, demand: Demand, lanes: int, width: int, least_rows: int) -> BlockShape:
    room = min(ROOM_BYTES, rounded_up(demand.memory // 16 + 1))
    row_bytes = lanes * run.row_bytes if lanes > 1 else run.row_bytes + run.setting_bytes
    rows = max(room // row_bytes, least_rows)
    records = max(room // (lanes * run.record_bytes), 1)
    while records < least_rows * demand.records:
        records *= 4 if records * lanes * run.record_bytes < demand.memory // 64 else 2
    return BlockShape(rows, lanes, width, records + 1)  # The spare record takes what is not due.


def _most_rows(shape: BlockShape, demand: Demand) -> int:
    return min(shape.rows, (shape.records - 1) // demand.records)
