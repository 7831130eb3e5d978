"""Runs each line of a file as a shell command, and restarts commands that are interrupted.

The runner can be killed and restarted at any time. ci_runner.cc is the C++ equivalent.
"""

import argparse
import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import allot
from allot import v1

# A command can outlive its runner. The next runner therefore locks the command's marker file, and
# skips the command if the file records a success.
RUN_UNLESS_DONE = 'test -s "$0" || { sh -c "$1" && echo done > "$0"; }'


def run_commands(
    scheduler: allot.Scheduler, commands: list[str], unit: str, marker_directory: Path
) -> v1.Demand:
    # The digest is the payload, so the server rejects a different command list once a run has
    # started.
    digest = hashlib.sha256("\n".join(commands).encode()).hexdigest()[:16]
    demand = scheduler.set_demand(
        "commands", unit={"text": unit}, count=len(commands), once={}, payload=digest.encode()
    )
    processes: dict[int, subprocess.Popen[bytes]] = {}

    def start_command(allocation: v1.Allocation) -> None:
        if not allocation.HasField("run"):
            return scheduler.release(allocation)
        marker_file = str(marker_directory / f"{digest}-{allocation.run.index}")
        argv = [
            "flock",
            marker_file,
            "sh",
            "-c",
            RUN_UNLESS_DONE,
            marker_file,
            commands[allocation.run.index],
        ]
        processes[allocation.uid] = subprocess.Popen(argv, start_new_session=True)
        threading.Thread(
            target=wait_for_command, args=(allocation, processes[allocation.uid]), daemon=True
        ).start()

    def wait_for_command(allocation: v1.Allocation, process: subprocess.Popen[bytes]) -> None:
        exit_code = process.wait()
        if processes.pop(allocation.uid, None):
            scheduler.finish(allocation, exit_code)
        else:
            scheduler.release(allocation)

    def kill_command(allocation: v1.Allocation, loss: allot.Loss | None = None) -> None:
        with contextlib.suppress(KeyError, ProcessLookupError):
            os.killpg(processes.pop(allocation.uid).pid, signal.SIGKILL)

    def on_demand_changed(updated_demand: v1.Demand) -> None:
        demand.CopyFrom(updated_demand)
        if updated_demand.progress.HasField("finish_time"):
            scheduler.stop()

    scheduler.run(
        granted=start_command,
        reclaimed=kill_command,
        lost=kill_command,
        demand_changed=on_demand_changed,
        demand_removed=lambda _: scheduler.stop(),
    )
    return demand


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs each line of a file as a shell command.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--framework", default="ci", help="framework id; use one per file")
    parser.add_argument("--role", default="*")
    parser.add_argument("--unit", default="cpus:1", help="resources per command")
    flags = parser.parse_args()
    try:
        commands = flags.file.read_text().splitlines()
        marker_directory = Path(f"{flags.file}.done")
        marker_directory.mkdir(exist_ok=True)
        with allot.Scheduler(allot.Client(), flags.framework, flags.role) as scheduler:
            demand = run_commands(scheduler, commands, flags.unit, marker_directory)
    except (allot.Error, OSError) as error:
        sys.exit(f"error: {error}")
    print(demand.progress.succeeded, "of", len(commands), "succeeded")
    if demand.state != v1.DEMAND_STATE_SUCCEEDED:
        sys.exit(
            f"error: not all commands succeeded; see `allot demand runs {flags.framework} commands`"
        )


if __name__ == "__main__":
    main()
