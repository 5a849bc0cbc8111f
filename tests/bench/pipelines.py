"""Generated pipelines whose memory follows their input or a parameter, with sfit's default mode and with plain sbatch.

`./dev bench pipelines [SEED]` runs it on a testbed. Each pipeline names its input in another way, and asks for the
memory that its typical sample needs, and a margin. Samples come a few at a time, each batch once the last has ended.
`uneven` is an array of eight samples at a time. A sweep has a batch size and a seed in place of an input, and `swept`
is an array that reads those from a sheet.
Nothing is retried, and nobody runs `sfit sync`. The last row is the part of all that was submitted with no history.
"""
import dataclasses
import os
import pathlib
import random
import subprocess
import sys
import time

ROOT = pathlib.Path(os.environ["TESTBED_ROOT"])
WRAPPER = str(ROOT / "sfit/bin/sfit-sbatch")
BATCHES = 7
SECONDS_ALLOWED = 420
# How many samples each has in a batch.
WAYS = dict.fromkeys(("path", "sample", "folder", "variable", "generated", "sheet"), 2)
WAYS |= {"uneven": 8, "sweep": 2, "swept": 4}


@dataclasses.dataclass
class Pipeline:
    way: str
    name: str
    fixed: int  # mebibytes of memory, whatever the input
    divisor: int  # bytes of input to a byte of memory
    request: int
    samples: dict  # the mebibytes of input, by name

    def need(self, sample):
        return self.fixed + self.samples[sample] / self.divisor


def generate(way, chance):
    def word():
        return "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7))

    fixed, divisor, typical = chance.randint(0, 20), chance.randint(5, 40), chance.randint(40, 90)
    needs = [min(typical * chance.lognormvariate(0, 0.7), 500) for _ in range(BATCHES * WAYS[way])]
    samples = {word(): round(divisor * need) for need in needs}
    return Pipeline(way, word(), fixed, divisor, round((fixed + typical) * chance.uniform(1.2, 1.8)), samples)


def write_sweep(pipeline):
    rows = [f"{size} {seed}\n" for seed, size in enumerate(pipeline.samples.values())]
    pathlib.Path(f"{pipeline.name}.txt").write_text("".join(rows))
    tool = pathlib.Path(f"{pipeline.name}.pl")
    tool.write_text(f"vec($x, ({pipeline.fixed} + $ARGV[1] / {pipeline.divisor}) * 2**20, 8) = 1; sleep 3;\n")


def write_inputs(pipeline):
    if pipeline.way in ("sweep", "swept"):
        return write_sweep(pipeline)
    for sample, mebibytes in pipeline.samples.items():
        pathlib.Path("data", sample).mkdir(parents=True)
        with open(f"data/{sample}/reads.fq", "w") as file:
            file.truncate(mebibytes << 20)
    pathlib.Path(f"{pipeline.name}.txt").write_text("".join(f"{sample}\n" for sample in pipeline.samples))
    tool = pathlib.Path(f"{pipeline.name}.pl")
    tool.write_text(f"vec($x, ({pipeline.fixed} << 20) + (-s shift) / {pipeline.divisor}, 8) = 1; sleep 3;\n")


def write_script(pipeline, path, suffix="", before=""):
    script = pathlib.Path(f"{pipeline.name}{suffix}.sh")
    header = f"#!/bin/bash\n#SBATCH --mem={pipeline.request}M -t 5 -o /dev/null\n"
    script.write_text(f"{header}{before}perl {pipeline.name}.pl {path}\n")
    return str(script)


def calls(pipeline, batch):
    """sbatch's arguments for each submission of the batch, with the sample of each of its tasks."""
    first, last = batch * WAYS[pipeline.way], (batch + 1) * WAYS[pipeline.way]
    samples = list(pipeline.samples)[first:last]
    if pipeline.way in ("sheet", "uneven", "swept"):
        row = f'read -r SAMPLE SEED < <(sed -n "${{SLURM_ARRAY_TASK_ID}}p" {pipeline.name}.txt)\n'
        words = "--batch-size $SAMPLE --seed $SEED" if pipeline.way == "swept" else "data/$SAMPLE/reads.fq"
        tasks = {f"_{task}": sample for task, sample in enumerate(samples, first + 1)}
        yield [f"--array={first + 1}-{last}", write_script(pipeline, words, before=row)], tasks
        return
    for seed, sample in enumerate(samples, first):
        if pipeline.way == "path":
            call = [write_script(pipeline, '"$1" >"$2"'), f"data/{sample}/reads.fq", f"{sample}.sam"]
        elif pipeline.way == "sample":
            call = [write_script(pipeline, "data/$1/reads.fq"), sample]
        elif pipeline.way == "folder":
            call = [write_script(pipeline, '"$1"/*.fq'), f"data/{sample}"]
        elif pipeline.way == "variable":
            script = write_script(pipeline, "$DIR/reads.fq", before="DIR=data/$SAMPLE\n")
            call = [f"--export=ALL,SAMPLE={sample}", script]
        elif pipeline.way == "sweep":
            call = [write_script(pipeline, '"$@"'), "--batch-size", str(pipeline.samples[sample]), "--seed", str(seed)]
        else:
            call = [write_script(pipeline, f"data/{sample}/reads.fq", f"_{sample}")]
        yield call, {"": sample}


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def wait_for_ends(jobs, count, deadline):
    """The id, state and memory limit of each of `count` tasks."""
    while time.monotonic() < deadline:
        time.sleep(1)
        listing = output("sacct", "-nP", "--noconvert", "-j", ",".join(jobs), "-o", "JobID,State,ReqMem,End,JobName")
        rows = [line.split("|") for line in listing.splitlines()]
        tasks = [row for row in rows if "." not in row[0]]
        # A short job's row is named "allocation" until its details reach the database.
        if len(tasks) == count and all(end != "Unknown" and name != "allocation" for *_, end, name in rows):
            return [(job, state, int(size.rstrip("Mn"))) for job, state, size, *_ in tasks]
    sys.exit(f"the jobs did not end within {SECONDS_ALLOWED} s; is the machine busy?")


def run(program, pipelines, deadline):
    """The state, the memory limit, and the larger of request and need, of each task, by its pipeline's way."""
    results = {pipeline.way: [] for pipeline in pipelines}
    for batch in range(BATCHES):
        jobs, tasks = [], {}
        for each in pipelines:
            for call, samples in calls(each, batch):
                jobs.append(output(program, "--parsable", *call).strip())
                tasks |= {jobs[-1] + suffix: (each, sample) for suffix, sample in samples.items()}
        for task, state, memory in wait_for_ends(jobs, len(tasks), deadline):
            each, sample = tasks[task]
            results[each.way].append((state, memory, max(each.request, each.need(sample))))
    first = [task for way, tasks in results.items() for task in tasks[: WAYS[way]]]
    return results | {"all": [task for tasks in results.values() for task in tasks], "batch 1": first}


def summary(tasks):
    states, limits, least = zip(*tasks)
    return f"{sum(state != 'COMPLETED' for state in states):>7} {sum(limits):>9,}M {sum(limits) / sum(least):>6.2f}"


def main(seed):
    deadline = time.monotonic() + SECONDS_ALLOWED
    (ROOT / "pipelines/home").mkdir(parents=True)
    os.chdir(ROOT / "pipelines")
    os.environ["SFIT_HOME"] = str(ROOT / "pipelines/home")
    chance = random.Random(seed)
    pipelines = [generate(way, chance) for way in WAYS]
    for pipeline in pipelines:
        write_inputs(pipeline)
    # sfit goes first, or it would learn from the other's jobs.
    fitted, plain = run(WRAPPER, pipelines, deadline), run("/usr/bin/sbatch", pipelines, deadline)
    print(f"seed {seed}: first attempts that failed, all memory limits, and those over the larger of request and need")
    print(f"{'':15} {'sbatch':>25} {'sfit':>25}")
    print(f"{'input by':10} jobs" + f" {'failed':>7} {'reserved':>10} {'times':>6}" * 2)
    for way in plain:
        print(f"{way:10} {len(plain[way]):>4} {summary(plain[way])} {summary(fitted[way])}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
