"""Makes some of a log's requests too low, so that it holds failures whose true need is known: tighten LOG >OUT.sacct

A real log cannot show what a killed job needed. Here one in five groups of like jobs (same user, name without its
digits, CPUs and requests) asks for less time, and another one in five for less memory: the round figure just under
the median need of its completed jobs. Everything else stays as logged. Replay and score the result with --soft-limits.
"""
import hashlib
import re
import statistics
import sys
import time
from collections import defaultdict

import traces

ROUND_SECONDS = [60 * m for m in (1, 2, 5, 10, 15, 20, 30, 45)] + [
    3600 * h for h in (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 168)
]
ROUND_MB = [100, 200, 500] + [1024 * g for g in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)]


def lowered(request: float, needs: list[float], round_figures: list[int]) -> float:
    below = [figure for figure in round_figures if needs and figure < statistics.median(needs)]
    return min(request, below[-1]) if below else request


def group_of(job: traces.Job) -> tuple:
    return job.user, re.sub(r"\d+", "#", job.name), job.cpus, job.time_request, job.mem_request


def clock(seconds: int) -> str:
    return f"{seconds // 86400}-{seconds % 86400 // 3600:02}:{seconds % 3600 // 60:02}:{seconds % 60:02}"


jobs = traces.read(sys.argv[1])
origin = 0 if jobs[0].submit > 1e9 else 1_500_000_000  # SWF counts from the log's start
completed = defaultdict(list)
for job in jobs:
    if job.state == "COMPLETED":
        completed[group_of(job)].append(job)
requests = {}
for group, members in completed.items():
    lot = hashlib.sha256(repr(group).encode()).digest()[0] % 5
    seconds, mb = group[-2:]
    requests[group] = (
        int(lowered(seconds, [j.run for j in members], ROUND_SECONDS)) if lot == 0 else seconds,
        lowered(mb, [j.mem_used for j in members if j.mem_used], ROUND_MB) if lot == 1 else mb,
    )

print("JobID|User|JobName|Partition|Submit|Start|End|State|Timelimit|Elapsed|NCPUS|ReqMem|MaxRSS")
for job in jobs:
    seconds, mb = requests.get(group_of(job), (job.time_request, job.mem_request))
    run, used = min(job.run, job.time_request), min(job.mem_used, job.mem_request)
    if job.state != "COMPLETED":  # its need stays unknown, and it ends within its new limits
        run, used = seconds if job.state == "TIMEOUT" else min(run, max(seconds - 1, 1)), min(used, mb)
    stamps = (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(origin + t)) for t in (job.submit, job.start, job.start + run)
    )
    print(
        job.id,
        job.user,
        job.name,
        job.queue,
        *stamps,
        job.state,
        clock(seconds),
        clock(run),
        job.cpus,
        f"{mb:.0f}M",
        f"{used * 1024:.0f}K" if used else "",
        sep="|",
    )
