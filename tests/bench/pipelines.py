"""Generated pipelines whose memory follows the size of their input, with sfit's default mode and with plain sbatch.

`./dev bench pipelines [SEED]` runs it on a testbed. Each pipeline names its input in another way, and asks for the
memory that its typical sample needs, and a margin. Samples come a few at a time, each batch once the last has ended.
Nothing is retried, and nobody runs `sfit sync`.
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
BATCHES, BATCH_SIZE = 7, 2
SECONDS_ALLOWED = 210
WAYS = ("path", "sample", "folder", "variable", "generated", "sheet")


@dataclasses.dataclass
class Pipeline:
    way: str
    name: str
    fixed: int  # mebibytes of memory, whatever the input
    divisor: int  # bytes of input to a byte of memory
    request: int
    samples: dict  # the mebibytes of input, by name


def generate(way, chance):
    def word():
        return "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7))

    fixed, divisor, typical = chance.randint(0, 20), chance.randint(5, 40), chance.randint(40, 90)
    needs = [min(typical * chance.lognormvariate(0, 0.7), 500) for _ in range(BATCHES * BATCH_SIZE)]
    samples = {word(): round(divisor * need) for need in needs}
    return Pipeline(way, word(), fixed, divisor, round((fixed + typical) * chance.uniform(1.2, 1.8)), samples)


def write_inputs(pipeline):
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
    """sbatch's arguments for each submission of the batch."""
    first = batch * BATCH_SIZE
    if pipeline.way == "sheet":
        row = f'SAMPLE=$(sed -n "${{SLURM_ARRAY_TASK_ID}}p" {pipeline.name}.txt)\n'
        yield [f"--array={first + 1}-{first + BATCH_SIZE}", write_script(pipeline, "data/$SAMPLE/reads.fq", before=row)]
        return
    for sample in list(pipeline.samples)[first : first + BATCH_SIZE]:
        if pipeline.way == "path":
            yield [write_script(pipeline, '"$1" >"$2"'), f"data/{sample}/reads.fq", f"{sample}.sam"]
        elif pipeline.way == "sample":
            yield [write_script(pipeline, "data/$1/reads.fq"), sample]
        elif pipeline.way == "folder":
            yield [write_script(pipeline, '"$1"/*.fq'), f"data/{sample}"]
        elif pipeline.way == "variable":
            script = write_script(pipeline, "$DIR/reads.fq", before="DIR=data/$SAMPLE\n")
            yield [f"--export=ALL,SAMPLE={sample}", script]
        else:
            yield [write_script(pipeline, f"data/{sample}/reads.fq", f"_{sample}")]


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def wait_for_ends(jobs, count, deadline):
    """The job, state and memory limit of each of `count` tasks."""
    while time.monotonic() < deadline:
        time.sleep(1)
        listing = output("sacct", "-nP", "--noconvert", "-j", ",".join(jobs), "-o", "JobID,State,ReqMem,End,JobName")
        rows = [line.split("|") for line in listing.splitlines()]
        tasks = [row for row in rows if "." not in row[0]]
        # A short job's row is named "allocation" until its details reach the database.
        if len(tasks) == count and all(end != "Unknown" and name != "allocation" for *_, end, name in rows):
            return [(job.split("_")[0], state, int(size.rstrip("Mn"))) for job, state, size, *_ in tasks]
    sys.exit(f"the jobs did not end within {SECONDS_ALLOWED} s; is the machine busy?")


def run(program, pipelines, deadline):
    """The state and the memory limit of each task, by the way in which its input is named."""
    results = {pipeline.way: [] for pipeline in pipelines}
    for batch in range(BATCHES):
        ways = {
            output(program, "--parsable", *call).strip(): each.way for each in pipelines for call in calls(each, batch)
        }
        for job, state, memory in wait_for_ends(ways, len(pipelines) * BATCH_SIZE, deadline):
            results[ways[job]].append((state, memory))
    results["all"] = [task for tasks in results.values() for task in tasks]
    return results


def summary(tasks):
    failed = sum(state != "COMPLETED" for state, _ in tasks)
    return f"{failed:>7} {sum(memory for _, memory in tasks):>9,}M"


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
    print(f"seed {seed}: first attempts that failed, and the sum of all memory limits")
    print(f"{'':15} {'sbatch':>18} {'sfit':>18}\n{'input by':10} jobs" + f" {'failed':>7} {'reserved':>10}" * 2)
    for way in plain:
        print(f"{way:10} {len(plain[way]):>4} {summary(plain[way])} {summary(fitted[way])}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
