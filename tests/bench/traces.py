"""Reads public job logs into plain records, independently of the product's own readers."""
import calendar
import gzip
import time
from typing import Iterator, NamedTuple


class Job(NamedTuple):
    id: str
    user: str
    name: str
    queue: str
    submit: int
    start: int
    run: int  # seconds
    cpus: int
    time_request: int  # seconds; 0 when unknown
    mem_request: float  # MB for the whole job; 0 when unknown
    mem_used: float
    state: str


def _seconds(clock: str) -> int:
    days, _, rest = clock.rpartition("-")
    hours, minutes, seconds = map(int, rest.split(":"))
    return int(days or 0) * 86400 + hours * 3600 + minutes * 60 + seconds


def _sacct(lines) -> Iterator[Job]:
    columns = next(lines).rstrip("\n").split("|")
    for line in lines:
        r = dict(zip(columns, line.rstrip("\n").split("|")))
        submit, start = (calendar.timegm(time.strptime(r[k], "%Y-%m-%dT%H:%M:%S")) for k in ("Submit", "Start"))
        yield Job(r["JobID"], r["User"], r["JobName"], r["Partition"], submit, start, _seconds(r["Elapsed"]),
                  int(r["NCPUS"]), _seconds(r["Timelimit"]), float(r["ReqMem"][:-1]),
                  float(r["MaxRSS"][:-1] or 0) / 1024, r["State"])


def _swf(lines, soft_limits: bool) -> Iterator[Job]:
    for line in lines:
        f = line.split()
        if not f or f[0].startswith(";"):
            continue
        submit, wait, run, cpus, request = (int(float(f[i])) for i in (1, 2, 3, 4, 8))
        state = {"1": "COMPLETED", "5": "CANCELLED"}.get(f[10], "FAILED")
        if not soft_limits and 0 < request <= run:
            state = "TIMEOUT"
        yield Job(f[0], f[11], "" if f[13] == "-1" else f[13], f[14], submit, submit + max(wait, 0), run, cpus,
                  max(request, 0), max(float(f[9]), 0) * cpus / 1024, max(float(f[6]), 0) * cpus / 1024, state)


def read(path: str, soft_limits: bool = False) -> list[Job]:
    """Jobs that ran and stated a time limit, in order of submission.

    With soft_limits the site did not enforce requests, so a completed job may have needed more than it asked for.
    """
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", errors="replace") as lines:
        jobs = _swf(lines, soft_limits) if ".swf" in path else _sacct(lines)
        return sorted((j for j in jobs if j.run > 0 and j.cpus > 0 and j.time_request > 0), key=lambda j: j.submit)
