"""A rescue uses all that a strict site allows."""
import pytest

from harness import as_ordinary_user, hog, wait_for

pytestmark = as_ordinary_user

GREEDY = f"echo started >> runs; {hog(70, 3)} && echo finished >> runs"


def dies_below(mebibytes):
    """Ends as a job that Slurm kills for memory does, without taking any."""
    kill = "echo 'slurmstepd: error: Exceeded job memory limit' >&2; kill -KILL $$"
    return f"echo $SLURM_MEM_PER_NODE >> runs; ((SLURM_MEM_PER_NODE >= {mebibytes})) || {{ {kill}; }}"


def rescued(user, *directives, body=GREEDY, runs="started\nstarted\nfinished\n"):
    job = user.submit(user.script(body, *directives, retry=True))
    entry = user.outcome(job, 200)
    assert (entry["state"], user.read("runs")) == ("completed", runs), user.why(job)
    assert user.out("squeue", "-h", "-n", user.name) == ""
    return job, entry["current_id"]


@pytest.mark.parametrize("memory", ["--mem-per-cpu=60M", "--mem=60M"])
def test_memory_past_the_limit_for_each_cpu_brings_cpus(strict, memory):
    job, current = rescued(strict, "-p percpu", memory)
    assert 2 <= int(strict.show(current)["NumCPUs"]) <= 4 and "for which Slurm gives it" in strict.why(job)


def test_cpus_that_memory_would_bring_keep_within_their_cap(strict):
    job = strict.submit(strict.script(GREEDY, "-p percpu --mem-per-cpu=60M", sfit="retry cpu_boost=1"))
    assert "no more memory is allowed" in strict.outcome(job)["outcome"]


def test_exclusive_job_with_a_stated_size_gets_more(strict):
    rescued(strict, "-p bigmem --exclusive --mem=60M")


@pytest.mark.parametrize(
    "rules, options, keeps_id",
    [
        ({"updates": "no_limits"}, "--mem=60M", False),
        ({"updates": "none"}, "--mem=60M", False),
        ({"requeue": 0}, "--mem=60M", False),
        ({"memory_form": "node"}, "--mem-per-cpu=15M -c 4", True),
    ],
    ids=lambda value: "-".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else "",
)
def test_filter_does_not_stop_a_rescue(strict, rules, options, keeps_id):
    strict.filter(**rules)
    job, current = rescued(strict, options)
    assert (job == current) == keeps_id


def test_array_task_is_rescued_where_no_job_can_be_released(strict):
    strict.filter(updates="none")
    body = f"((SLURM_ARRAY_TASK_ID != 2)) || {{ {GREEDY}; }}"
    rescued(strict, "--mem=60M --array=1-3", body=body)


def test_child_follows_a_retry_that_had_to_be_a_new_job(strict):
    strict.filter(updates="no_limits")
    job = strict.submit(strict.script(GREEDY, "--mem=60M", retry=True))
    child = strict.submit(f"--dependency=afterok:{job}", "--wrap=echo child >> runs")
    strict.wait_for_state(child, "COMPLETED")
    assert strict.read("runs") == "started\nstarted\nfinished\nchild\n"


@pytest.mark.slow
@pytest.mark.parametrize("by", ["list", "filter"])
def test_timeout_is_retried_in_the_partition_that_admits_it(strict, by):
    minute = strict.name
    strict.testbed.administer("scontrol", "create", f"PartitionName={minute}", "Nodes=n1", "MaxTime=1", "Priority=9")
    if by == "filter":
        strict.filter(route_to="long", route_over=1, route_others_to=minute)
    body = "echo $SLURM_JOB_PARTITION >> runs; (($(wc -l < runs) > 1)) || sleep 200"
    rescued(strict, f"-p {minute},long" * (by == "list"), "-t 1 --mem=50", body=body, runs=f"{minute}\nlong\n")


@pytest.mark.parametrize("obstacle", ["qos", "denying_qos", "filter", "node"])
def test_retry_steps_down_from_a_limit_that_could_not_be_read(strict, obstacle):
    options, request, need, most = {
        "qos": ("-q capped", 700, 750, 1024),
        "denying_qos": ("-q limited", 700, 750, 1024),
        "filter": ("", 700, 750, 1024),
        "node": ("-p bigmem", 180000, 190000, 262144),
    }[obstacle]
    strict.shim("sacctmgr", "exit 1")
    strict.shim("sinfo", "exit 1")
    strict.filter(most_memory=most if obstacle == "filter" else 10**9)
    job = strict.submit(strict.script(dies_below(need), f"--mem={request} -t 3 {options}", retry=True))
    assert strict.outcome(job)["state"] == "completed", strict.why(job)
    first, second = map(int, strict.read("runs").split())
    assert first == request and need <= second <= most and "so it gets" in strict.why(job)


def test_retry_with_no_room_below_a_hidden_limit_is_not_left_pending(strict):
    strict.shim("sacctmgr", "exit 1")
    job = strict.submit(strict.script(dies_below(2000), "--mem=1000 -t 3 -q capped", retry=True))
    assert "QOSMaxMemoryPerJob" in strict.outcome(job)["outcome"]
    assert strict.out("squeue", "-h", "-n", strict.name) == "" and strict.read("runs") == "1000\n"


def test_job_with_a_plugins_option_keeps_its_retries(strict):
    strict.shim("sbatch", 'echo "$*" >> "$here/calls"; exec $real "${@/--container-image=x/--no-kill}"')
    job = strict.submit("--container-image=x", strict.script(GREEDY, "--mem=60M", retry=True))
    assert strict.outcome(job)["state"] == "completed" and "--container-image=x" in strict.read("calls")


def test_site_can_name_a_workflow_manager_of_its_own(strict):
    strict.script("true", retry=True)
    assert strict.explain("-J", "flow.12", "job.sh")["stand_aside"] is None
    strict.write("home/managers.toml", '[[manager]]\nname = "Flow"\njob_name = "flow.*"\n')
    assert strict.explain("-J", "flow.12", "job.sh")["stand_aside"]["detail"] == "Flow manages this job"


def test_login_node_without_slurm_conf_shares_its_state_with_jobs(strict):
    conf = strict.env.pop("SLURM_CONF")
    for program in ("sbatch", "squeue", "sacct", "sacctmgr", "scontrol", "sinfo", "scancel"):
        strict.shim(program, f'SLURM_CONF={conf} exec $real "$@"')
    strict.script(GREEDY, "--mem=60M", retry=True)
    from_a_job = strict.submit("-H", "job.sh", env={"SLURM_CONF": conf, "SLURM_JOB_ID": "1"})
    job = strict.submit("job.sh")
    assert strict.outcome(job)["state"] == "completed"
    for env in ({}, {"SLURM_CONF": conf}):
        assert all(each in strict.out("sfit", "status", env=env) for each in (job, from_a_job))
    plain = strict.submit("--wait", "-J", strict.name[::-1], "--wrap=true", program="sbatch")
    wait_for(lambda: plain and strict.name[::-1] in strict.out("sfit", "report", "--csv"), "the report to sync")
