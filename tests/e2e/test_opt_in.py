"""An opt-in is honoured, or its owner is told why not."""
import json

import pytest

from harness import NO_AGENT, WRAPPER, hog, wait_for

NOTES = {"SFIT_NOTES": "always"}


def submit(user, *arguments, before=()):
    """The job's id, and the wrapper's notes."""
    result = user.run(*before, WRAPPER, *arguments, env=NOTES, check=True)
    user.jobs.append(user.out("squeue", "-h", "-t", "all", "-n", user.name, "-S", "i", "-o", "%F").split()[-1])
    return user.jobs[-1], result.stderr


def watched(user):
    return [entry["job_id"] for entry in user.status()["jobs"]]


def assert_rescued(user, job):
    entry = user.outcome(job)
    assert entry["state"] == "completed" and entry["attempt"] > 1, user.why(job)


def assert_all_name_the_cause(user, job, notes, cause, resources=("memory", "time")):
    def denied(causes):
        return tuple(resource for resource in ("memory", "time") if cause in (causes[resource] or ""))

    assert "will not be retried" in notes and cause in notes
    for _ in ("in the spool", "in the history"):
        (entry,) = user.status()["not_retried"]
        assert entry["job_id"] == job and denied(entry["no_retry"]) == resources
        assert cause in " ".join(user.out("sfit", "status").split())
        checks = json.loads(user.run("sfit", "doctor", "--json").stdout)["checks"]
        assert [cause in check["text"] for check in checks if check["subject"] == "retries"] == [True]
        assert cause in user.why(job)
    assert watched(user) == [job] * (len(resources) == 1)


@pytest.mark.parametrize(
    "body, arguments, cause, resources",
    [
        ("true", ["--no-requeue"], "it has --no-requeue", ("memory", "time")),
        ("sbatch $0", [], "it resubmits itself", ("memory", "time")),
        ("true", ["--time-min=1"], "it has --time-min", ("time",)),
        ("true", ["--mem=0"], "it asks for all of a node's memory", ("memory",)),
        ("true", ["-M", "testbed"], "it names its cluster", ("memory", "time")),
        ("#SFIT atempts=3", [], "did you mean attempts?", ("memory", "time")),
    ],
)
def test_every_command_names_the_same_cause(user, body, arguments, cause, resources):
    user.script(body, "--hold", "-t 5", retry=True)
    causes = json.loads(user.run("sfit", "explain", "--json", "--", *arguments, "job.sh").stdout)["no_retry"]
    assert tuple(name for name in ("memory", "time") if cause in (causes[name] or "")) == resources
    assert cause in user.run("sfit", "explain", "--", *arguments, "job.sh").stdout
    assert_all_name_the_cause(user, *submit(user, *arguments, "job.sh"), cause, resources)


def test_opt_in_of_a_managers_job_is_told_only_on_a_terminal(user):
    user.script("true", "--hold", "--comment=rule_map", retry=True)
    notes = user.on_terminal(WRAPPER, "job.sh")
    assert_all_name_the_cause(user, user.jobs[0], notes, "Snakemake manages this job")
    assert submit(user, "job.sh")[1] == ""


def test_opt_in_beside_an_unknown_option_is_not_lost_in_silence(user):
    user.shim("sbatch", 'shift 2; exec $real "$@"')
    job, notes = submit(user, "--project", "x", user.script("true", "--hold", retry=True))
    assert_all_name_the_cause(user, job, notes, "--project")


@pytest.mark.parametrize("line", ["# SFIT retry", "#SFIT: retry", "#SFIT\xa0retry", "#SFIT retyr"])
def test_mistyped_opt_in_is_named(user, line):
    job, notes = submit(user, user.script(f"{line}\ntrue", "--hold"))
    assert_all_name_the_cause(user, job, notes, "did you mean retry?" if "retyr" in line else "write `#SFIT retry`")


def test_opt_in_with_a_remark_is_honoured(user):
    job, notes = submit(user, user.script("true", "--hold", sfit="retry (it's safe)"))
    assert notes == "sfit: line 4 is read as `#SFIT retry`\n" and watched(user) == [job]


@pytest.mark.parametrize(
    "file, directive, line",
    [
        ("job.sh", "-t 5", '[ $# = 1 ] || { echo "usage: sbatch $0 INPUT"; exit 1; }'),
        ("nf-core-rnaseq.sh", "-J nf-core-rnaseq", ""),
        ("job.sh", "--signal=B:USR1@10", ""),
    ],
)
def test_job_that_only_looks_exempt_is_rescued(user, file, directive, line):
    user.script(f"{line}\n{hog(90)}", "--mem=60", directive, retry=True, file=file)
    assert user.explain(file, "x")["no_retry"] == {"memory": None, "time": None}
    assert_rescued(user, user.submit(file, "x"))


@pytest.mark.slow
def test_job_with_a_warning_signal_gets_more_time(user):
    body = "trap '' USR1; ((SLURM_RESTART_COUNT)) || sleep 200"
    job = user.submit(user.script(body, "-t 1", "--signal=B:USR1@10", retry=True))
    entry = user.outcome(job, 400)
    assert (entry["state"], entry["attempt"]) == ("completed", 2)


def test_job_submitted_inside_salloc_is_watched_by_an_agent(user):
    user.script(hog(90), "--mem=60", "--hold", retry=True)
    job, notes = submit(user, "job.sh", before=["salloc", "--quiet", "--mem=20", "-t", "2"])
    assert notes == ""
    wait_for(lambda: user.processes("agent"), "the agent")
    user.out("scontrol", "release", job)
    assert_rescued(user, job)


def test_job_submitted_on_a_compute_node_is_rescued_by_a_sentinel(user):
    user.script(hog(90), "--mem=60", retry=True)
    user.out("sbatch", "--wait", "--mem=100", "-o", "inner", "--wrap", f"{WRAPPER} --parsable job.sh")
    job = user.read("inner").strip()
    user.jobs.append(job)
    user.wait_for_state(job, "COMPLETED")
    assert user.show(job)["Restarts"] != "0" and not (user.state / "agent").exists()


def test_job_id_alone_in_the_environment_starts_nothing(user):
    user.shim("sbatch", 'echo called >> $here/calls; exec $real "$@"')
    _, notes = submit(user, user.script("true", "--hold", retry=True), before=["env", "SLURM_JOB_ID=1"])
    assert "a retry will wait until you run `sfit status`" in notes
    assert user.processes() == [] and user.read("calls") == "called\n"


@pytest.mark.parametrize("options", [[], ["--parsable"]])
@pytest.mark.parametrize(
    "site",
    [
        'echo $other; exec $real "$@"',
        '$real "$@"; echo $other',
        'echo "Last time: Submitted batch job $other"; exec $real "$@"',
    ],
)
def test_other_jobs_id_in_a_banner_is_not_taken(user, site, options):
    user.script("true", "--hold", retry=True)
    other = user.submit("job.sh", program="sbatch")
    user.shim("sbatch", f"other={other}; {site}")
    job, notes = submit(user, *options, "job.sh")
    assert notes == "" and job != other and watched(user) == [job]


def test_job_whose_id_is_not_printed_is_not_mistaken_for_another(user):
    other = user.submit("-H", "--wrap=true", program="sbatch")
    user.shim("sbatch", f'echo {other}; exec $real "$@" >/dev/null')
    _, notes = submit(user, user.script("true", "--hold", retry=True))
    assert "will not be retried, because sbatch printed no job id" in notes
    assert watched(user) == [] and f"job named {user.name}: it will not be retried" in user.out("sfit", "status")


@pytest.mark.parametrize("reply", ["Submitted batch job {} on cluster far", "{};far"])
def test_job_sent_to_another_cluster_is_not_mistaken_for_one_here(user, reply):
    namesake = user.submit(user.script("true", "--hold", retry=True), program="sbatch")
    user.shim("sbatch", f"echo '{reply.format(namesake)}'")
    assert_all_name_the_cause(user, *submit(user, "job.sh"), "it went to the cluster far")


def delaying(user, step, seconds):
    """A command prefix under which the wrapper is slow to read its config or its snapshot, or to write its record."""
    calls, *paths = {
        "config": ["openat", f"-P{user.home}/config.toml"],
        "snapshot": ["openat", f"-P{user.state}/snapshot"],
        "record": ["/^rename"],
    }[step]
    injection = f"inject={calls}:delay_enter={seconds * 1000000}:when=1"
    return ["strace", "-fqq", "-b", "execve", "-o", "/dev/null", "-e", injection, *paths]


@pytest.mark.parametrize("slow, in_script", [("config", True), ("snapshot", False), ("record", False)])
def test_opted_in_job_is_recorded_late_when_files_are_slow(user, slow, in_script):
    user.configure("" if in_script else "retry = true")
    job, notes = submit(user, user.script(hog(90), "--mem=60", retry=in_script), before=delaying(user, slow, 2))
    assert "retried" not in notes and (slow == "record" or "slow to answer" in notes)
    assert_rescued(user, job)


@pytest.mark.parametrize("slow, in_script", [("config", True), ("config", False), ("record", False)])
def test_opted_in_job_is_told_when_files_do_not_answer(user, slow, in_script):
    user.configure("" if in_script else "retry = true")
    _, notes = submit(user, user.script("true", "--hold", retry=in_script), before=delaying(user, slow, 20))
    assert "not be retried" in notes and "did not answer in time" in notes


def test_sentinel_behind_a_slow_sbatch_draws_no_false_warning(user):
    user.configure(agent="[agent]\nsentinel = true\nshortest_poll = 1\n")
    user.shim("sbatch", 'sleep 1.5; exec $real "$@"')
    job, notes = submit(user, user.script(hog(90), "--mem=60", retry=True))
    assert notes == ""
    user.wait_for_state(job, "COMPLETED")
    assert user.show(job)["Restarts"] != "0"


def test_refused_sentinel_is_told(user):
    user.configure(agent='[agent]\nsentinel = true\nsentinel_options = ["--partition=nowhere"]\n')
    _, notes = submit(user, user.script("true", "--hold", retry=True))
    assert "a retry will wait" in notes and "cannot submit the job sfit-sentinel" in notes


def test_quiet_job_whose_comment_is_replaced_is_said_to_get_no_retry(user):
    user.out(WRAPPER, "--quiet", "--hold", user.script("true", retry=True), env=NO_AGENT)
    user.jobs += user.queued()
    assert "sfit" in user.show(user.jobs[0])["Comment"]
    user.out("scontrol", "update", f"JobId={user.jobs[0]}", "Comment=mine")
    user.out("sfit", "agent", "--once")
    for command in "status", "doctor":
        assert f"job named {user.name}: it will not be retried" in " ".join(user.run("sfit", command).stdout.split())
