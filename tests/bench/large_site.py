"""Times the commands that read a large site's log. `./dev bench site [JOBS...]` runs it."""
import heapq
import itertools
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

SFIT = pathlib.Path(__file__).resolve().parents[2] / "build/bin/sfit"
HEADER = "JobID|User|Account|Partition|State|ExitCode|Submit|Start|End|Elapsed|Timelimit|ReqMem|NCPUS|NNodes|NTasks|"
HEADER += "MaxRSS|TRESUsageInTot|AllocTRES|TotalCPU|JobName\n"
PROGRAMS = "align assemble blast call count dock fold relax render sample simulate sort train trim".split()
START, YEAR, USERS = 1_767_225_600, 365 * 86400, 3000


def clock(seconds: int) -> str:
    return f"{seconds // 86400}-{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


class Family:
    """A user's script, whose requests suit it more or less."""

    def __init__(self, user: int, chance: random.Random) -> None:
        self.name = f"{chance.choice(PROGRAMS)}_{chance.choice(PROGRAMS)}"
        self.cpus = chance.choice([1, 1, 1, 2, 4, 8, 16, 32])
        self.seconds, self.need = chance.lognormvariate(6.5, 1.3), chance.lognormvariate(7, 1.2)
        self.limit = 1800 * int(1 + self.seconds * chance.lognormvariate(1.3, 0.7) / 1800)
        self.memory = 1024 * int(1 + self.need * chance.lognormvariate(1.1, 0.7) / 1024)
        self.gpu_use = chance.choice([0, 30, 60, 90]) if chance.random() < 0.05 else None
        partition = "gpu" if self.gpu_use is not None else "long" if self.limit > 4 * 3600 else "short"
        self.owner = f"user{user}|lab{user % 300}|{partition}"

    def rows(self, job: str, name: str, submitted: int, wait: int, chance: random.Random) -> str:
        seconds = 1 + int(self.seconds * chance.lognormvariate(0, 0.4))
        peak = self.need * chance.lognormvariate(0, 0.3)
        state = step = "COMPLETED|0:0" if chance.random() > 0.08 else "FAILED|1:0"
        if peak > self.memory:
            state, step, peak, seconds = "OUT_OF_MEMORY|0:125", "OUT_OF_MEMORY|0:125", self.memory, 1 + seconds // 2
        if seconds > self.limit:
            state, step, seconds = "TIMEOUT|0:0", "CANCELLED|0:15", self.limit
        start, cpu = submitted + wait, clock(seconds * self.cpus * 3 // 4)
        times = f"{start}|{start + seconds}|{clock(seconds)}"
        tres, usage = f"cpu={self.cpus},mem={self.memory}M,node=1", f"cpu={cpu},mem={int(peak * 1024)}K"
        if self.gpu_use is not None:
            tres += ",gres/gpu=1"
            usage += f",gres/gpumem={self.gpu_use * 100}M,gres/gpuutil={self.gpu_use}"
        return (
            f"{job}|{self.owner}|{state}|{submitted}|{times}|{clock(self.limit)}|{self.memory}M|{self.cpus}|1||||"
            f"{tres}|{cpu}|{name}\n"
            f"{job}.batch||||{step}|{start}|{times}|||{self.cpus}|1|1|{int(peak * 1024)}K|{usage}|{tres}|{cpu}|batch\n"
        )


def year_of_jobs(jobs: int) -> Iterator[str]:
    """Half are tasks of arrays, and a tenth are in ten arrays. The user of rank n submits in proportion to 1/(n+10)."""
    chance = random.Random(1)
    families = [[Family(user, chance) for _ in range(chance.randint(2, 20))] for user in range(USERS)]
    weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(USERS)))
    large_arrays = [chance.randrange(jobs * 9 // 10) for _ in range(10)]
    heapq.heapify(large_arrays)
    count = 0
    for number in itertools.count(1_000_000):
        family = chance.choice(chance.choices(families, cum_weights=weights)[0])
        tasks = chance.randint(10, 190) if chance.random() < 0.008 else 0
        if large_arrays and large_arrays[0] <= count:
            heapq.heappop(large_arrays)
            tasks = jobs // 100
        submitted, wait = START + YEAR * count // jobs, int(chance.expovariate(1 / 600))
        name = f"{family.name}_{chance.randrange(100)}"
        for task in range(min(max(tasks, 1), jobs - count)):
            yield family.rows(f"{number}_{task}" if tasks else str(number), name, submitted, wait + 2 * task, chance)
            count += 1
        if count == jobs:
            return


def one_array(tasks: int) -> Iterator[str]:
    chance = random.Random(1)
    family = Family(0, chance)
    return (family.rows(f"1_{task}", family.name, START, task, chance) for task in range(tasks))


def write_log(path: pathlib.Path, rows: Iterator[str]) -> None:
    with path.open("w") as file:
        file.write(HEADER)
        file.writelines(rows)


def measure(label: str, log: pathlib.Path, *arguments: str) -> None:
    began = time.perf_counter()
    environment = os.environ | {"SFIT_HOME": str(log.parent)}
    process = subprocess.Popen([SFIT, arguments[0], log, *arguments[1:]], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, megabytes = time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6
    print(f"{label}, {' '.join(arguments)}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = pathlib.Path(folder) / "site.log"
        for tasks in 10_000, 100_000:
            write_log(log, one_array(tasks))
            measure(f"one array of {tasks:,} tasks", log, "simulate", "--cpus=1001")
        for jobs in map(int, sys.argv[1:] or [1_000_000, 10_000_000]):
            write_log(log, year_of_jobs(jobs))
            measure(f"{jobs:,} jobs", log, "report", "--by=user", f"--html={folder}/page.html")
            measure(f"{jobs:,} jobs", log, "replay")


if __name__ == "__main__":
    main()
