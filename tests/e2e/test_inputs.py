"""What the wrapper learns from a job's inputs and from the job that has just ended, and how it cuts time."""
import re
import time

import pytest

from harness import NO_AGENT, WRAPPER, hog, wait_for

MEBIBYTES = {"A": 400, "B": 500, "C": 600, "G": 3000}
ROW = '$(sed -n "${SLURM_ARRAY_TASK_ID}p" samples.txt)'


def write_samples(user):
    user.mkdir("data")
    for sample, size in MEBIBYTES.items():
        user.mkdir(f"data/{sample}")
        grow(user, f"data/{sample}/reads.fq", size)
    user.write("samples.txt", "".join(f"{sample}\n" for sample in MEBIBYTES))


def grow(user, name, mebibytes):
    with open(user.write(name, ""), "w") as file:
        file.truncate(mebibytes << 20)


def reading(user, path, file="job.sh"):
    """A script whose memory is a tenth of that file's size."""
    return user.script(hog(f"$(($(stat -c %s {path}) / 10485760))"), "--mem=100M -t 5", file=file)


CALLS = {
    "path": lambda user, sample: [reading(user, '"$1"'), f"data/{sample}/reads.fq"],
    "sample": lambda user, sample: [reading(user, '"data/$1/reads.fq"'), sample],
    "folder": lambda user, sample: [reading(user, '"$1/reads.fq"'), f"data/{sample}"],
    "generated": lambda user, sample: [reading(user, f"data/{sample}/reads.fq", f"made_{sample}.sh")],
    "sheet": lambda user, sample: [f"--array=1-{'ABCG'.index(sample) + 1}", reading(user, f"data/{ROW}/reads.fq")],
}


def wait_until_accounted(user, *jobs):
    def ended():
        rows = user.out("sacct", "-n", "-P", "-j", ",".join(jobs), "-o", "JobID,End,JobName").splitlines()
        started = {row.split(".")[0] for row in rows if ".batch" in row}
        # An array's waiting tasks may have no row yet.
        tasks = user.run("squeue", "-h", "-r", "-t", "all", "-j", ",".join(jobs), "-o", "%i").stdout.split()
        all_started = started.issuperset(tasks) and {task.split("_")[0] for task in started} == set(jobs)
        return all_started and not any(re.search("Unknown|allocation", row) for row in rows)

    wait_for(ended, "accounting")


def learn(user, *calls):
    wait_until_accounted(user, *[user.submit(*call) for call in calls])
    user.out("sfit", "sync")


def memory_for(user, *arguments):
    return user.explain(*arguments)["adjusted"]["mem_per_node_mb"]


def log_questions(user, answer='exec $real "$@"'):
    """Returns a function that counts the calls of sacct by which sfit asks about particular jobs."""
    user.write("questions", "")
    user.shim("sacct", f'[[ $* == *--jobs=* ]] || exec $real "$@"\necho >>"$here/questions"\n{answer}')
    return lambda: len(user.read("questions"))


@pytest.mark.parametrize("env", [{}, NO_AGENT], ids=["after the first sync", "with no snapshot"])
def test_job_that_died_is_raised_when_it_is_submitted_again(user, env):
    user.script(hog(150), "--mem=100M -t 5")
    first = user.submit("job.sh", env=env)
    wait_until_accounted(user, first)
    assert env == {} or not (user.state / "snapshot").exists()
    assert "ran out of memory" in user.why(first)
    assert memory_for(user, "job.sh") > 100
    for _ in ("which asks", "which is told by the first"):
        note = user.on_terminal(WRAPPER, "job.sh", env=env)
        assert "raised memory from 100M" in note and f"job {first} " in note
    wait_until_accounted(user, user.jobs[-1])
    assert user.attempts(user.jobs[-1]) == ["COMPLETED"]


def test_accounting_is_asked_only_about_an_unknown_end_of_the_same_script(user):
    asked = log_questions(user)
    wait_until_accounted(user, user.submit(user.script("sleep 3"), env=NO_AGENT))
    user.submit("-H", user.script("hostname", file="other.sh"), env=NO_AGENT)
    assert asked() == 0
    user.out("sfit", "sync")
    user.submit("-H", "job.sh", env=NO_AGENT)
    assert asked() == 0 and user.explain("job.sh") and asked() == 1


@pytest.mark.parametrize("answer", ["exit 1", "exec sleep 30"], ids=["fails", "hangs"])
def test_accounting_that_does_not_answer_is_asked_once_and_blocks_nothing(user, answer):
    wait_until_accounted(user, user.submit(user.script("sleep 3"), env=NO_AGENT))
    asked = log_questions(user, answer)
    jobs = [user.submit("-H", "job.sh", env=NO_AGENT) for _ in range(5)]
    assert asked() == 1 and set(jobs) <= set(user.queued())


def test_loop_of_submissions_asks_at_most_once_in_five_seconds(user):
    wait_until_accounted(user, user.submit(user.script("sleep 3"), env=NO_AGENT))
    asked = log_questions(user)
    began = time.time()
    for _ in range(30):
        user.submit("-H", "job.sh", env=NO_AGENT)
    assert 1 <= asked() <= 2 + (time.time() - began) // 5


@pytest.mark.parametrize("way", CALLS)
def test_large_input_is_raised_however_it_is_named(user, way):
    write_samples(user)
    learn(user, *[CALLS[way](user, sample) for sample in "ABC"])
    assert memory_for(user, *CALLS[way](user, "G")) > 300


def test_small_input_after_a_large_one_is_unchanged(user):
    write_samples(user)
    learn(user, *[CALLS["path"](user, sample) for sample in "ABC"])
    learn(user, CALLS["path"](user, "G"))
    assert memory_for(user, *CALLS["path"](user, "A")) == 100


def test_output_named_as_an_argument_is_not_an_input(user):
    write_samples(user)
    call = [*CALLS["path"](user, "A"), "A.bam"]
    learn(user, call, call, call)
    grow(user, "A.bam", 5000)
    assert memory_for(user, *call) == 100


def as_new_slurm(user):
    config = '$real "$@" | sed "/^SLURM_VERSION/s/=.*/= 25.05.3/"'
    user.shim("scontrol", f'[[ $* == "show config" ]] || exec $real "$@"\n{config}')


def test_time_is_not_cut_where_slurm_would_grant_only_the_minimum(user):
    user.teach(seconds=600, minutes=600)
    user.script("true", "--mem=4000 -t 600 -p long", sfit="mode=fit")
    job = user.show(user.submit("-H", "job.sh"))
    assert (job["TimeLimit"], job["TimeMin"]) == ("10:00:00", "N/A")
    assert "hard_time_cuts is off" in user.out("sfit", "explain", "--", "job.sh")


def test_time_cut_is_offered_as_a_minimum_where_slurm_honours_that(user):
    as_new_slurm(user)
    user.teach(seconds=600, minutes=600)
    user.script("true", "--mem=4000 -t 600 -p long", sfit="mode=fit")
    note = user.on_terminal(WRAPPER, "-H", "job.sh")
    job = user.show(user.jobs[0])
    assert job["TimeLimit"] == "10:00:00" and "00:10:00" < job["TimeMin"] < "05:00:00"
    assert "(--time-min); its limit stays 10 h" in note and "cut time" not in note


@pytest.mark.slow
def test_retry_of_a_shortened_job_gets_more_time_and_no_minimum(user):
    as_new_slurm(user)
    user.teach(seconds=600, minutes=600)
    user.script("[[ -e ran ]] || { touch ran; sleep 900; }", "--mem=4000 -t 600 -p long", retry=True, sfit="mode=fit")
    job = user.submit("-H", "job.sh")
    minimum = user.show(job)["TimeMin"]
    # Backfill would give it the minimum. It gets a minute, so that the test need not wait, and accounting says more.
    user.out("scontrol", "update", f"JobId={job}", "TimeLimit=1", "TimeMin=1")
    user.shim("sacct", rf'$real "$@" | sed -E "s/00:01:00(.[0-9]+M)/{minimum}\1/"')
    user.out("scontrol", "release", job)
    entry = user.outcome(job, 400)
    assert (entry["state"], entry["attempt"], entry["current_id"]) == ("completed", 2, job), user.why(job)
    retried = user.show(job)
    assert retried["TimeMin"] == "N/A" and retried["TimeLimit"] > minimum and "put back" not in user.why(job)
