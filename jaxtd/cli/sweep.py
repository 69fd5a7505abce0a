"""Run a parameter study. The same command again resumes it."""

import argparse
import ipaddress
import sys
import warnings
from pathlib import Path

from jaxtd.checks import InputError, check_integer
from jaxtd.cli.cache import use_compilation_cache
from jaxtd.cli.plot import add_format_option, chosen_formats


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for results and checkpoints")
    parser.add_argument("--dry-run", action="store_true", help="print what the study would take, and stop")
    parser.add_argument("--no-figures", action="store_true", help="leave drawing to `jaxtd plot`")
    add_format_option(parser)
    parser.add_argument("--no-progress", action="store_true", help="show no progress bar")
    hosts = parser.add_argument_group("several hosts", "Under Slurm or Open MPI, --distributed is enough.")
    hosts.add_argument("--distributed", action="store_true", help="share the study through jax.distributed")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    hosts.add_argument("--processes", type=int, metavar="N", help="the number of processes")
    hosts.add_argument("--process-id", type=int, metavar="I", help="this process's number, from 0")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.out is None and not arguments.dry_run:
        raise InputError("say where the results go with --out DIR")
    if arguments.no_figures and arguments.formats:
        raise InputError("--format is for figures; give either it or --no-figures")
    explicit = [arguments.coordinator, arguments.processes, arguments.process_id]
    if explicit != [None] * 3 and (None in explicit or not arguments.distributed):
        raise InputError("--coordinator, --processes and --process-id go together, and with --distributed")

    import jax

    from jaxtd.study import load_study

    use_compilation_cache()
    if arguments.distributed and not arguments.dry_run:
        _join_hosts(*explicit)
    study = load_study(arguments.study)
    if arguments.dry_run:
        print(study.estimate(arguments.out, trial=True))
        return 0
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* (episodes were cut|is on a slow path)")  # Both are printed.
            result = study.run(
                arguments.out,
                progress=not arguments.no_progress,
                figures=not arguments.no_figures and chosen_formats(arguments),
                distributed=arguments.distributed,
            )
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        error.add_note(f"What was saved in {arguments.out} is safe, and the same command continues from it")
        raise
    if jax.process_index() == 0:
        from jaxtd.analysis import closing_table

        print(closing_table(result.dataset))
        if jax.process_count() > 1:
            print(f"Process 0 of {jax.process_count()}: ", end="")
        print(result.throughput)
        print(f"Results are in {arguments.out}", file=sys.stderr)
    return 0


def _join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    import jax

    # JAX would otherwise take SIGTERM for itself, and the study would not stop.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                f"--distributed found no cluster ({error}); start it with srun or mpirun, "
                "or give --coordinator, --processes and --process-id"
            ) from error
        return
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator must be HOST:PORT, such as node1:7700, not {coordinator!r}")
    processes = check_integer("--processes", processes, 1)
    jax.distributed.initialize(
        coordinator,
        processes,
        check_integer("--process-id", process_id, 0, processes - 1),
        cluster_detection_method="deactivate",
        # A host's own name often resolves to loopback, where the others could not reach it.
        coordinator_bind_address=coordinator if _is_loopback(host) else None,
    )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
