"""Prints a deterministic synthetic week of jobs on a small GPU cluster, in `sacct -P` format."""

import random
from datetime import datetime, timedelta

JOB_COUNT = 400
# (account, GPU counts, time limits in minutes) from which jobs are sampled.
ACCOUNTS = [
    ("speech", [1, 1, 2, 4], [30, 120, 240]),
    ("robots", [1, 1, 1, 2], [60, 480]),
    ("vision", [2, 4, 8, 16], [240, 720, 1440]),
]


def main() -> None:
    next_random = random.Random(1).random

    def sample_choice(choices: list[int]) -> int:
        return choices[int(next_random() * len(choices))]

    submit_time = datetime.fromisoformat("2026-03-02T08:00:00")
    print("JobID|User|Account|State|Submit|ElapsedRaw|TimelimitRaw|AllocTRES")
    for job_id in range(1000, 1000 + JOB_COUNT):
        account, gpu_counts, time_limits = ACCOUNTS[sample_choice([0, 0, 1, 1, 2])]
        gpus, time_limit = sample_choice(gpu_counts), sample_choice(time_limits)
        submit_time += timedelta(seconds=int(next_random() * 3000))
        elapsed = 1 + int(next_random() * time_limit * 60)
        tres = f"cpu={8 * gpus},gres/gpu={gpus},mem={60 * gpus}G,node={1 + (gpus - 1) // 8}"
        user = f"{account}{sample_choice([1, 2, 3])}"
        print(
            job_id,
            user,
            account,
            "COMPLETED",
            submit_time.isoformat(),
            elapsed,
            time_limit,
            tres,
            sep="|",
        )


if __name__ == "__main__":
    main()
