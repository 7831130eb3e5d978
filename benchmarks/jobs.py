"""Measures short jobs on allot, and on Slurm and task-spooler if they are on PATH.

Everything runs on loopback, in a temporary directory. Slurm requires root. When run as root,
allot's agent daemon uses a uid that belongs to no account.
"""

import math
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from results import BenchmarkResult

JOB_COUNT = 300
SLOT_COUNT = 16
LATENCY_SAMPLE_COUNT = 21
ROUND_COUNT = 3
TIMEOUT_SECONDS = 120
UNPRIVILEGED_UID = 61987
TITLE = f"{JOB_COUNT} jobs of `true` on {SLOT_COUNT} slots"


@dataclass
class Queue:
    name: str
    submit_job: Callable[[list[str]], None]
    is_idle: Callable[[], bool]
    submit_array: Callable[[], None] | None = None


class Sandbox:
    """A temporary directory, and the servers that run in it."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.directory.chmod(0o777)
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory)}
        self.environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")

    def run_command(self, *command: str | Path, check: bool = True) -> str:
        return subprocess.run(
            command,
            cwd=self.directory,
            env=self.environment,
            check=check,
            capture_output=True,
            text=True,
        ).stdout

    def start_server(self, *command: str | Path, user: int | None = None) -> None:
        log = self.stack.enter_context((self.directory / "servers.log").open("a"))
        server = subprocess.Popen(
            command, cwd=self.directory, env=self.environment, stdout=log, stderr=log, user=user
        )
        self.stack.callback(server.wait)
        self.stack.callback(server.terminate)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], bool], poll_interval: float = 0.05) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} is still false after {TIMEOUT_SECONDS} s")
        time.sleep(poll_interval)


def start_allot(sandbox: Sandbox, bin_directory: Path) -> Queue:
    allot = Path(shutil.copy(bin_directory / "allot", sandbox.directory))
    address = sandbox.environment["ALLOT_SERVER"] = f"127.0.0.1:{find_free_port()}"
    sandbox.start_server(
        bin_directory / "allotd", "--listen", address, "--no-metrics", "--data-dir", "data"
    )
    flags = ["--run-jobs", "--trust-anyone", "--resources", f"cpus:{SLOT_COUNT};gpus:0"]
    sandbox.start_server(
        allot, "agent", "serve", *flags, user=UNPRIVILEGED_UID if os.geteuid() == 0 else None
    )
    wait_until(lambda: "active" in sandbox.run_command(allot, "agent", "list", check=False))

    def submit_job(command: list[str], *options: str) -> None:
        sandbox.run_command(
            allot, "submit", "--role", "bench", "--log", "/dev/null", *options, "--", *command
        )

    def is_idle() -> bool:
        if sandbox.run_command(allot, "queue"):
            return False
        if "failed" in (jobs := sandbox.run_command(allot, "queue", "--all")):
            raise RuntimeError(f"a benchmark job failed; `allot queue --all` printed:\n{jobs}")
        return True

    return Queue(
        "allot", submit_job, is_idle, lambda: submit_job(["true"], "--array", f"1-{JOB_COUNT}")
    )


def start_task_spooler(sandbox: Sandbox) -> Queue:
    sandbox.environment["TS_SOCKET"] = str(sandbox.directory / "spooler")
    sandbox.run_command("tsp", "-S", str(SLOT_COUNT))
    sandbox.stack.callback(sandbox.run_command, "tsp", "-K")

    def submit_job(command: list[str]) -> None:
        # The tsp client keeps running to execute the job, and would keep a pipe open.
        subprocess.run(
            ["tsp", "-n", *command],
            cwd=sandbox.directory,
            env=sandbox.environment,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def is_idle() -> bool:
        return not {"running", "queued"} & set(sandbox.run_command("tsp").split())

    return Queue("task-spooler", submit_job, is_idle)


def start_slurm(sandbox: Sandbox) -> Queue:
    plugins = os.environ.get("SLURM_PLUGINS", "/usr/lib/x86_64-linux-gnu/slurm-wlm")
    state_directory = Path(sandbox.stack.enter_context(tempfile.TemporaryDirectory()))
    state_directory.chmod(0o755)
    (state_directory / "key").write_bytes(os.urandom(128))
    (state_directory / "key").chmod(0o600)
    files = [f"--{kind}-file={state_directory}/{kind}" for kind in ("key", "pid", "seed")]
    sandbox.start_server(
        "munged", "--foreground", "--force", f"--socket={state_directory}/munge", *files
    )
    wait_until((state_directory / "munge").exists)
    host = socket.gethostname().split(".")[0]
    settings = f"""
        ClusterName=bench SlurmctldHost={host}(127.0.0.1) SlurmUser=root PluginDir={plugins}
        SlurmctldPort={find_free_port()} SlurmdPort={find_free_port()}
        AuthInfo=socket={state_directory}/munge
        StateSaveLocation={state_directory} SlurmdSpoolDir={state_directory}/spool
        SlurmctldPidFile={state_directory}/1.pid SlurmdPidFile={state_directory}/2.pid
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmdParameters=config_overrides
        ProctrackType=proctrack/pgid TaskPlugin=task/none MpiDefault=none Epilog=/bin/true
        SelectType=select/cons_tres SelectTypeParameters=CR_CPU
        SchedulerType=sched/builtin PriorityType=priority/basic
        SchedulerParameters=batch_sched_delay=0,sched_min_interval=1000""".split()
    settings += [
        f"NodeName={host} NodeAddr=127.0.0.1 CPUs={SLOT_COUNT}",
        "PartitionName=all Nodes=ALL Default=YES",
    ]
    (state_directory / "slurm.conf").write_text("\n".join([*settings, ""]))
    sandbox.environment["SLURM_CONF"] = str(state_directory / "slurm.conf")
    sandbox.start_server("slurmctld", "-D")
    sandbox.start_server("slurmd", "-D")
    wait_until(lambda: "idle" in sandbox.run_command("sinfo", check=False))

    def submit_job(command: list[str]) -> None:
        sandbox.run_command("sbatch", "--output=/dev/null", "--wrap", " ".join(command))

    return Queue("Slurm", submit_job, lambda: not sandbox.run_command("squeue", "--noheader"))


def measure_completion_seconds(queue: Queue, submit_all: Callable[[], None]) -> float:
    start_time = time.monotonic()
    submit_all()
    wait_until(queue.is_idle)
    return time.monotonic() - start_time


def measure_start_latency_ms(sandbox: Sandbox, queue: Queue) -> float:
    marker_file = sandbox.directory / "started"
    times = []
    for _ in range(LATENCY_SAMPLE_COUNT):
        start_time = time.monotonic()
        queue.submit_job(["touch", str(marker_file)])
        wait_until(marker_file.exists, poll_interval=0.0005)
        times.append(1000 * (time.monotonic() - start_time))
        wait_until(queue.is_idle)
        marker_file.unlink()
    return median(times)


def measure_queue(sandbox: Sandbox, queue: Queue) -> dict[str, float]:
    def submit_sequentially() -> None:
        for _ in range(JOB_COUNT):
            queue.submit_job(["true"])

    times = {"one by one": measure_completion_seconds(queue, submit_sequentially)}
    if queue.submit_array:
        times["as an array"] = measure_completion_seconds(queue, queue.submit_array)
    times["to start"] = measure_start_latency_ms(sandbox, queue)
    return {f"{queue.name}, {name}": value for name, value in times.items()}


def collect_results(bin_directory: Path) -> list[BenchmarkResult]:
    queue_factories: list[Callable[[Sandbox], Queue]] = [
        lambda sandbox: start_allot(sandbox, bin_directory)
    ]
    if shutil.which("tsp"):
        queue_factories.append(start_task_spooler)
    if shutil.which("slurmctld") and os.geteuid() == 0:
        queue_factories.append(start_slurm)
    samples: dict[str, list[float]] = {}
    for start_queue in queue_factories * ROUND_COUNT:
        with ExitStack() as stack:
            sandbox = Sandbox(stack)
            for name, value in measure_queue(sandbox, start_queue(sandbox)).items():
                samples.setdefault(name, []).append(value)
    times = {name: median(values) for name, values in samples.items()}

    def compute_speedup(result_name: str, peer: str, goal: float) -> BenchmarkResult:
        peer_seconds = times.get(f"{peer}, one by one", math.nan)
        note = f"needs {peer} on PATH" if math.isnan(peer_seconds) else ""
        return BenchmarkResult(
            f"{result_name}, against {peer}",
            peer_seconds / times[result_name],
            "x",
            goal,
            note=note,
        )

    return [
        *(
            BenchmarkResult(
                name, value, "ms", 30 if name == "allot, to start" else None, goal_is_maximum=True
            )
            if name.endswith("to start")
            else BenchmarkResult(name, value, "s")
            for name, value in times.items()
        ),
        compute_speedup("allot, one by one", "Slurm", 2),
        compute_speedup("allot, as an array", "task-spooler", 1),
    ]
