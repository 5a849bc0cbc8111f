"""Prints the replay figures of docs/benchmarks.md: replays.py TRACES [SECTION...]. `./dev bench replays` runs it.

Each log is replayed with weights that never saw it. Those, and the tightened logs, are kept in build/replays/.
"""
import collections
import csv
import json
import os
import pathlib
import subprocess
import sys

import traces

REPOSITORY = pathlib.Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "build/bin"
KEPT = REPOSITORY / "build/replays"
TRACES = pathlib.Path(sys.argv[1])
# The logs that the shipped weights were trained on, in two halves. Each half is replayed with the other's weights.
HALVES = (["curie", "atlas", "cm5"], ["ctc", "graham"])


def log_of(name):
    return next(TRACES.glob(f"{name}.*.gz"))


def weights_for(name):
    if not any(name in half for half in HALVES):
        return REPOSITORY / "share/model.json"
    half = next(half for half in HALVES if name not in half)
    path = KEPT / f"{'-'.join(half)}.json"
    if not path.exists():
        logs = [f"{'soft:' * (log == 'cm5')}{log_of(log)}" for log in half]
        subprocess.run([PROGRAMS / "sfit-build-model", path, "1", *logs], check=True, stdout=subprocess.DEVNULL)
    return path


def tightened(name):
    path = KEPT / f"{name}.sacct"
    if not path.exists():
        path.write_bytes(
            subprocess.check_output([sys.executable, "-B", REPOSITORY / "tests/bench/tighten.py", log_of(name)])
        )
    return path


def replay(name, log, *options, config=""):
    (KEPT / "config.toml").write_text(config)
    command = [PROGRAMS / "sfit", "replay", log, "--json", "--model", weights_for(name), *options]
    return json.loads(subprocess.check_output(command))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def percent(share, digits=1):
    return "" if share is None else f"{share:.{digits}%}"


def number(value, digits=2):
    return "" if value is None else f"{value:.{digits}f}"


def spending():
    for name in ("ctc", "graham", "atlas", "mason", "curie"):
        result = replay(name, log_of(name), "--mode", "protect")
        ours, plain = result["sfit"], result["baselines"]["raise_only"]
        keys = ("spent_on_timeouts", "needless_raises")
        row(name, *(percent(ours[key]) for key in keys), percent(plain["spent_on_timeouts"]))


def prevention():
    for options in ([], ["--retry"]):
        for name in ("ctc", "graham", "mason", "sizey"):
            result = replay(name, tightened(name), "--mode", "protect", "--soft-limits", *options)
            ours, plain = result["sfit"], result["baselines"]["raise_only"]
            row(
                " ".join([name, *options]),
                *(percent(each[key]) for each in (ours, plain) for key in ("failures_prevented", "spent_on_timeouts")),
                *(number(ours["against_doubling"][key]) for key in ("time", "memory")),
            )


def cm5():
    for mode, config in (("fit", ""), ("fit", "raise_budget = 1\n"), ("advise", "")):
        result = replay("cm5", log_of("cm5"), "--mode", mode, "--retry", "--soft-limits", config=config)
        plain = result["baselines"]["raise_only"]
        for label, score in ((f"{mode} {config}".strip(), result["sfit"]), ("the plain rule", plain)):
            against = [
                number(score["against_doubling"][key], 3) for key in ("time", "memory", "lost", "failed_retries")
            ]
            row(
                label,
                percent(score["failures_prevented"]),
                percent(score["new_kills"], 2),
                percent(score["unfinished"], 2),
                *against,
            )


def cuts(config="", names=("mason", "habrok", "peregrine", "sizey", "cm5")):
    for name in names:
        result = replay(name, log_of(name), "--mode", "fit", "--retry", config=config)
        ours, simple = result["sfit"], result["baselines"]["percentile_90"]
        harm = [percent(ours[key], 2) for key in ("new_kills", "lost_work")]
        row(
            name,
            percent(ours["memory_slack_removed"]),
            *harm,
            percent(ours["worst_user_kills"]),
            percent(simple["memory_slack_removed"]),
            percent(simple["new_kills"]),
        )


def waste():
    """Sizey's benchmark. Its training rows have the ids up to a million."""
    log, decisions = log_of("sizey-protocol"), KEPT / "decisions.csv"
    replay("sizey", log, "--mode", "fit", "--retry", "--soft-limits", "--decisions", decisions)
    limits = collections.defaultdict(dict)
    for attempt in csv.DictReader(decisions.read_text().splitlines()):
        limits[attempt["job_id"]][int(attempt["attempt"])] = float(attempt["mem_limit_mb"])
    mebibyte_seconds = failures = 0
    for job in (job for job in traces.read(str(log)) if int(job.id) > 1_000_000):
        limit, *later = (limit for _, limit in sorted(limits[job.id].items()))
        while limit < job.mem_used:
            mebibyte_seconds += limit * job.run
            failures += 1
            limit = later.pop(0) if later else 2 * limit
        mebibyte_seconds += (limit - job.mem_used) * job.run
    row(f"{mebibyte_seconds * 2**20 / 1e9 / 3600:,.0f}", str(failures))


def time_cuts():
    cuts("hard_time_cuts = true\n", ("ctc", "graham", "curie", "atlas", "mason", "habrok", "peregrine", "sizey"))


def outcomes():
    for name in ("ctc", "graham", "curie", "mason"):
        row(name, *(number(value, 3) for value in replay(name, log_of(name), "--mode", "advise")["outcomes"].values()))


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    os.environ.update(SFIT_HOME=str(KEPT), TZ="UTC0")
    for section in (spending, prevention, cm5, cuts, waste, time_cuts, outcomes):
        if section.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            print(section.__name__)
            section()
