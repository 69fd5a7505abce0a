"""How many settings and seeds go into a block on a CPU, and how many of them step together."""

from jaxtd.engine.batch import Shape
from jaxtd.engine.drivers.base import evenly
from jaxtd.engine.footprint import Footprint

MAX_LANES = 128
FEWEST_LANES = 4  # With fewer settings, stepping many seeds together gains more than sharing a trajectory.
# The most lanes that are fastest as they are, and the fewest that are compiled to vector code.
SPARSE_WIDTHS, DENSE_WIDTHS = (12, 16), (8, 32)
WIDTH = 64
LEAST_STEPS_TOGETHER = 20_000_000  # in a study, to repay the longer compilation
# The most that a slot may hold if it is copied out at each episode's end, or passed over at each step.
MOST_COPIED_BYTES, MOST_DENSE_BYTES = 16 << 10, 2 << 10
MOST_LIGHT_BYTES, HEAVY_COST = 256, 20  # A step over more dense weights costs at least so many simple ones.
MOST_SLOT_BYTES = 1 << 20
LEAST_BLOCKS = 4  # for each core, so that they finish together
BLOCK_STEPS = 20_000_000  # A block aims at this many simple steps: about a tenth of a second.
BLOCK_RECORD_BYTES = 4 << 20
CACHE_BYTES = 1 << 20


def block_shape(run: Footprint, settings: int, seeds: int, workers: int, memory: int) -> Shape:
    """Blocks that are small enough to finish often and to stay in a core's cache."""
    fitting = memory // (4 * (run.state_bytes + run.output_bytes))
    share = -(-settings * seeds // workers)
    together = _gains_together(run) and min(share, fitting) >= WIDTH
    # Where a pass over the weights is most of a step, a shared trajectory saves less than padding costs.
    heavy = not run.sparse and run.weight_bytes > MOST_LIGHT_BYTES
    together &= settings * seeds * run.steps * (HEAVY_COST if heavy else 1) >= LEAST_STEPS_TOGETHER
    fewest_lanes = 2 if not together else DENSE_WIDTHS[1] if heavy else FEWEST_LANES
    in_lanes = run.shares_trajectory and settings >= fewest_lanes
    runs = min(_brief_block(run), BLOCK_RECORD_BYTES // run.output_bytes, share // LEAST_BLOCKS)
    if in_lanes:
        in_cache = max(DENSE_WIDTHS[1], CACHE_BYTES // (2 * run.weight_bytes + 1))
        # Padding can make four times as many.
        lanes = evenly(settings, min(MAX_LANES, MAX_LANES if run.sparse else in_cache, fitting // 4, share))
        return Shape(_vector_width(lanes, run), evenly(seeds, runs // lanes), in_lanes=True, width=1)
    width = WIDTH if together else 1
    return _filling(max(runs, width), settings, seeds, width)


def _gains_together(run: Footprint) -> bool:
    limit = MOST_COPIED_BYTES if run.often_alone else MOST_SLOT_BYTES
    return not run.folds and run.state_bytes <= limit and (run.sparse or run.weight_bytes <= MOST_DENSE_BYTES)


def _filling(runs: int, settings: int, seeds: int, width: int) -> Shape:
    """Up to `runs` runs, in as nearly whole rounds of `width` slots as the study allows."""
    runs -= runs % width
    across = evenly(settings, runs // min(seeds, runs))
    down = runs // across
    return Shape(across, min(seeds, down) if width > 1 else evenly(seeds, down), in_lanes=False, width=width)


def _brief_block(run: Footprint) -> int:
    """The runs that should take about as long as `BLOCK_STEPS` simple steps."""
    bytes_per_simple_step = 65536 if run.sparse else 1024
    return int(BLOCK_STEPS / (run.steps * (1 + run.weight_bytes / bytes_per_simple_step)))


def _vector_width(lanes: int, run: Footprint) -> int:
    """Lanes, with padding. LLVM unrolls a short loop into scalar code, so a longer one can be faster."""
    scalar_up_to, vectorized_from = SPARSE_WIDTHS if run.sparse else DENSE_WIDTHS
    return lanes if lanes <= scalar_up_to else max(vectorized_from, -(-lanes // 16) * 16)
