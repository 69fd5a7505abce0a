"""Joining the processes of `--distributed`, and giving each its share of a node."""

import argparse
import ipaddress
import os
import re
import sys
from collections.abc import Mapping

from jaxtd.checks import InputError, check_integer


def add_host_options(parser: argparse.ArgumentParser) -> None:
    """Add `--distributed` and its options to a command."""
    hosts = parser.add_argument_group("several hosts", "Under Slurm or Open MPI, --distributed is enough.")
    hosts.add_argument("--distributed", action="store_true", help="share the study through jax.distributed")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    hosts.add_argument("--processes", type=int, metavar="N", help="the number of processes")
    hosts.add_argument("--process-id", type=int, metavar="I", help="this process's number, from 0")


def check_host_options(arguments: argparse.Namespace) -> None:
    """Refuse some of the options without the rest."""
    explicit = [arguments.coordinator, arguments.processes, arguments.process_id]
    if explicit != [None] * 3 and (None in explicit or not arguments.distributed):
        raise InputError("--coordinator, --processes and --process-id go together, and with --distributed")


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Start `jax.distributed`, from these options or else from what the scheduler says."""
    import jax

    # JAX would otherwise take SIGTERM for itself, and look up this host's name for collectives we never use.
    jax.config.update("jax_enable_preemption_service", False)
    jax.config.update("jax_cpu_collectives_implementation", None)
    if coordinator is None:
        return _join_cluster()
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator must be HOST:PORT, such as node1:7700, not {coordinator!r}")
    processes = check_integer("--processes", processes, 1)
    return jax.distributed.initialize(
        coordinator,
        processes,
        check_integer("--process-id", process_id, 0, processes - 1),
        cluster_detection_method="deactivate",
        # A host's own name often resolves to loopback, where the others could not reach it.
        coordinator_bind_address=coordinator if _is_loopback(host) else None,
    )


def own_cards(variables: Mapping[str, str]) -> list[int] | None:
    """This process's `local_device_ids`. Empty is all that it sees, and `None` is JAX's choice of one."""
    rank, neighbours = _place_on_node(variables)
    if "JAX_LOCAL_DEVICE_IDS" in variables or not neighbours:
        return None
    if neighbours == 1 or "SLURM_GPUS_PER_TASK" in variables:
        return []
    visible = variables.get("CUDA_VISIBLE_DEVICES") or variables.get("ROCR_VISIBLE_DEVICES")
    if not visible:
        return None
    cards = list(range(len(visible.split(","))))
    # With fewer cards in sight than processes, the scheduler has dealt them out already.
    return cards[rank::neighbours] if len(cards) >= neighbours else []


def _join_cluster() -> None:
    import jax

    try:
        jax.distributed.initialize(local_device_ids=own_cards(os.environ))
    except ValueError as error:
        raise InputError(
            f"--distributed found no cluster ({error}); start it with srun or mpirun, "
            "or give --coordinator, --processes and --process-id"
        ) from error
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ and hasattr(os, "sched_getaffinity"):
        bound = len(os.sched_getaffinity(0)) * _place_on_node(os.environ)[1]
        if bound < (cores := len(os.sched_getaffinity(os.getppid()))):
            print(f"mpirun lets this job use {bound} of {cores} cores; add --bind-to none", file=sys.stderr)


def _place_on_node(variables: Mapping[str, str]) -> tuple[int, int]:
    """This process's number among those on its node, and their count, which is 0 if unknown."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in variables:
        return int(variables["OMPI_COMM_WORLD_LOCAL_RANK"]), int(variables["OMPI_COMM_WORLD_LOCAL_SIZE"])
    layout = variables.get("SLURM_STEP_TASKS_PER_NODE") or variables.get("SLURM_TASKS_PER_NODE", "")
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)  # such as 2(x3),1
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    node = int(variables.get("SLURM_NODEID", 0))
    return int(variables.get("SLURM_LOCALID", 0)), counts[node] if node < len(counts) else 0


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
