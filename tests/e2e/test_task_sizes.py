"""Each task of an array, and each job of a sweep, gets the limits that its own input or parameters call for."""
import collections
import random

import pytest

from harness import NO_AGENT, WRAPPER, as_ordinary_user, hog, wait_for
from test_inputs import grow, learn, memory_for, wait_until_accounted

READ = 'FQ=$(sed -n "${SLURM_ARRAY_TASK_ID}p" $1)\n'
# A task needs 30M, and a mebibyte for each kibibyte of its input.
ALIGN = READ + hog("$((30 + $(stat -c %s $FQ) / 1024))")


def sheet(user, name, kibibytes):
    """Returns sbatch's arguments for an array with inputs of these sizes."""
    for size in set(kibibytes):
        user.write(f"{size}.fq", "x" * (size << 10))
    user.write(name, "".join(f"{size}.fq\n" for size in kibibytes))
    return [f"--array=1-{len(kibibytes)}", "job.sh", name]


def after_a_first_array(user, *directives, body=ALIGN, **script):
    user.script(body, "-t 2", *(directives or ["--mem=100M"]), **script)
    roomy = "--mem-per-cpu=400M" if "--mem-per-cpu" in " ".join(directives) else "--mem=400M"
    learn(user, [roomy, *sheet(user, "first.txt", [10, 40, 160])])


def limits_in_queue(user, job, field="%m"):
    rows = user.out("squeue", "-h", "-r", "-t", "all", "-j", job, "-o", f"%K {field}").splitlines()
    return {int(task): value for task, value in map(str.split, rows)}


def memory_in_queue(user, job):
    units = {"M": 1, "G": 1024}
    return {task: float(size[:-1]) * units[size[-1]] for task, size in limits_in_queue(user, job).items()}


def count_updates(user):
    user.write("updates", "")
    user.shim("scontrol", '[[ $1 != update ]] || echo >>"$here/updates"\nexec $real "$@"')
    return lambda: len(user.read("updates"))


def test_small_array_after_a_large_sample_is_unchanged_and_a_larger_sample_fits(user):
    user.script(ALIGN, "--mem=100M -t 2", retry=True)
    assert user.outcome(user.submit(*sheet(user, "first.txt", [20, 260])))["state"] == "completed"
    user.out("sfit", "sync")
    assert user.explain(*sheet(user, "small.txt", [20, 38]))["added_options"] == ["--requeue"]
    note = user.on_terminal(WRAPPER, *sheet(user, "big.txt", [20, 400]))
    job = user.jobs[-1]
    assert "sized each task by its input: 1 at 100M, 1 at " in note
    assert user.outcome(job)["state"] == "completed"
    small, large = sorted(int(size[:-1]) for size in user.attempts(job, "ReqMem"))
    assert small == 100 and 440 < large < 660


@pytest.mark.parametrize("cluster", ["user", pytest.param("strict", marks=as_ordinary_user)])
def test_thousand_uneven_tasks_are_sized_in_a_few_calls(request, cluster):
    user = request.getfixturevalue(cluster)
    after_a_first_array(user)
    chance = random.Random(1)
    sizes = [min(round(40 * chance.lognormvariate(0, 1)) + 1, 900) for _ in range(1000)]
    _, *call = sheet(user, "all.txt", sizes)
    updates = count_updates(user)
    job = user.submit("--hold", "--array=1-1000%7", *call, env=NO_AGENT)
    assert updates() <= 7
    given = memory_in_queue(user, job)
    wanted = {task: max(100, 36 + size) for task, size in enumerate(sizes, 1)}
    assert given.keys() == wanted.keys() and len(set(given.values())) <= 6
    assert all(given[task] >= wanted[task] for task in wanted)
    assert sum(given.values()) < 1.5 * sum(wanted.values())
    assert user.show(f"{job}_500")["ArrayTaskThrottle"] == "7"
    assert set(limits_in_queue(user, job, "%r").values()) == {"JobHeldUser"}
    # The task of each class that has the least room.
    tightest = {limit: max((t for t in given if given[t] == limit), key=wanted.get) for limit in set(given.values())}
    ids = ",".join(f"{job}_{task}" for task in tightest.values())
    user.out("scontrol", "release", ids)
    wait_for(lambda: user.attempts(ids).count("COMPLETED") == len(tightest), lambda: user.attempts(ids))


def test_squeue_lists_every_task_though_those_of_a_class_are_evenly_spaced(user):
    after_a_first_array(user)
    job = user.submit("--hold", *sheet(user, "next.txt", [10, 300, 150] * 12), env=NO_AGENT)
    given = memory_in_queue(user, job)
    assert given == {task: given[(task - 1) % 3 + 1] for task in range(1, 37)} and len(set(given.values())) == 3


@pytest.mark.parametrize("array, count", [("0-25:5", 6), ("0-100:10", 11), ("0-30:10", 4)])
def test_last_task_of_an_array_with_a_step_is_counted_and_watched(user, array, count):
    last = array.split("-")[1].split(":")[0]
    user.script(hog(f"$((SLURM_ARRAY_TASK_ID == {last} ? 150 : 1))"), "--mem=100M -t 2")
    job = user.submit("--hold", f"--array={array}", "job.sh")
    assert f" {count} pending" in user.out("sfit", "status")
    user.out("sfit", "watch", job)
    user.out("scontrol", "release", job)
    assert user.outcome(job)["state"] == "completed"
    assert user.attempts(job).count("COMPLETED") == count


def test_throttle_and_children_are_as_they_were_with_no_agent(user):
    body = f'echo + >>running\n{ALIGN}\necho - >>running; echo "task $SLURM_ARRAY_TASK_ID" >>order'
    after_a_first_array(user, body=body)
    user.write("running", "")
    user.write("order", "")
    _, *call = sheet(user, "next.txt", [10, 300, 20, 150, 10, 30])
    job = user.submit("--array=1-6%2", *call, env=NO_AGENT)
    child = 'echo "child $SLURM_ARRAY_TASK_ID" >>order'
    each = user.submit(f"--dependency=aftercorr:{job}", "--array=1-6", "--wrap", child)
    last = user.submit(f"--dependency=afterok:{job}", "--wrap", "echo last >>order")
    assert len(set(memory_in_queue(user, job).values())) == 3
    wait_until_accounted(user, job, each, last)
    order = user.read("order").splitlines()
    for task in range(1, 7):
        assert order.index(f"task {task}") < min(order.index(f"child {task}"), order.index("last"))
    running = most = 0
    for sign in user.read("running").split():
        running += 1 if sign == "+" else -1
        most = max(most, running)
    assert most == 2 and user.attempts(job) == ["COMPLETED"] * 6


@as_ordinary_user
@pytest.mark.parametrize("updates", ["no_limits", "none"])
def test_array_still_runs_where_its_tasks_cannot_be_brought_down(strict, updates):
    strict.out("sfit", "sync")
    after_a_first_array(strict)
    strict.filter(updates=updates)
    call = sheet(strict, "next.txt", [10, 150])
    for _ in ("which finds that out", "which knows"):
        note = strict.on_terminal(WRAPPER, *call)
        wait_until_accounted(strict, strict.jobs[-1])
        assert "sized each task" not in note
        assert len(set(strict.attempts(strict.jobs[-1], "ReqMem"))) == 1
    assert strict.attempts(strict.jobs[-1]) == ["COMPLETED"] * 2


def test_tasks_keep_the_large_limit_if_the_wrapper_cannot_reach_slurm(user):
    after_a_first_array(user)
    outage = 'echo "Unable to contact slurm controller" >&2; exit 1'
    user.shim("scontrol", f'[[ $1 == update ]] || exec $real "$@"\n{outage}')
    note = user.on_terminal(WRAPPER, *sheet(user, "next.txt", [10, 150]), env=NO_AGENT)
    assert "did not bring down" in note
    wait_until_accounted(user, user.jobs[-1])
    assert user.attempts(user.jobs[-1]) == ["COMPLETED"] * 2


@as_ordinary_user
@pytest.mark.parametrize("form", ["--mem=60M", "--mem-per-cpu=60M"])
def test_small_task_does_not_keep_the_cpus_that_came_with_the_large_limit(strict, form):
    strict.script(ALIGN, "-t 2 -p percpu", form, retry=True)
    learn(strict, ["-p", "short", form.replace("60", "400"), *sheet(strict, "first.txt", [10, 40, 160])])
    job = strict.submit(*sheet(strict, "next.txt", [10, 150]))
    wait_until_accounted(strict, job)
    rows = dict(row.split("|", 1) for row in strict.attempts(job, "JobID,State,AllocCPUS"))
    assert rows[f"{job}_1"] == "COMPLETED|1" and rows[f"{job}_2"].startswith("COMPLETED"), rows


def test_fit_mode_cuts_each_task_to_its_own_need(user):
    after_a_first_array(user, "--mem=400M", sfit="mode=fit")
    call = sheet(user, "next.txt", [10, 300])
    classes = user.explain(*call)["classes"]
    assert [each["tasks"] for each in classes] == ["1", "2"] and classes[0]["memory_mb"] < 150
    assert "input: 300K for its largest task" in user.out("sfit", "explain", "--", *call)
    job = user.submit(*call)
    wait_until_accounted(user, job)
    assert sorted(user.attempts(job, "State,ReqMem")) == sorted(f"COMPLETED|{each['memory_mb']}M" for each in classes)


def test_waiting_tasks_of_a_first_array_are_raised_by_their_own_input(user):
    user.script(ALIGN, "--mem=100M -t 2", retry=True)
    _, *call = sheet(user, "first.txt", [10, 40, 12, 20, 300])
    job = user.submit("--array=1-5", "--hold", *call)
    user.out("scontrol", "release", f"{job}_[1-2]")
    wait_for(lambda: memory_in_queue(user, job)[5] > 330, lambda: user.why(job))
    user.out("scontrol", "release", f"{job}_[3-5]")
    assert user.outcome(job)["state"] == "completed"
    assert collections.Counter(user.attempts(job, "ReqMem"))["100M"] == 4 and len(user.attempts(job)) == 5


def train(user):
    # The program is given its options, and needs a mebibyte for each sample of a batch.
    user.write("train", f"#!/bin/bash\n{hog('$((20 + $2))')}\n", 0o755)
    return user.script('./train "$@"', "--mem=100M -t 2")


def test_sweep_is_sized_by_its_argument_and_explain_names_it(user):
    def call(batch, seed):
        return ["job.sh", "--batch-size", str(batch), "--seed", str(seed)]

    train(user)
    learn(user, *[["--mem=400M", *call(batch, batch)] for batch in (16, 32, 64, 128)])
    assert memory_for(user, *call(16, 5000)) == memory_for(user, *call(48, 1)) == 100
    assert 280 < memory_for(user, *call(256, 1)) < 420
    assert user.explain(*call(256, 1))["forecast"]["memory_mb"]["parameter"] == "--batch-size"
    text = user.out("sfit", "explain", "--", *call(256, 1))
    assert "going by --batch-size=256" in text and "seed" not in text


def test_seed_teaches_nothing(user):
    train(user)
    learn(user, *[["job.sh", "--seed", str(seed)] for seed in (4, 16, 32, 64)])
    assert user.explain("job.sh", "--seed", "500")["forecast"]["memory_mb"]["parameter"] is None
    assert memory_for(user, "job.sh", "--seed", "500") == memory_for(user, "job.sh", "--seed", "5")


def test_sweep_in_an_array_is_sized_task_by_task(user):
    train(user)
    user.script("SIZES=(16 32 64 128 24 256)\n./train -b ${SIZES[$SLURM_ARRAY_TASK_ID]}", "--mem=100M -t 2")
    learn(user, ["--mem=400M", "--array=0-3", "job.sh"])
    assert "sized each task by its -b: 1 at 100M, 1 at " in user.on_terminal(WRAPPER, "--array=4-5", "job.sh")
    wait_until_accounted(user, user.jobs[-1])
    assert user.attempts(user.jobs[-1]) == ["COMPLETED"] * 2


def test_child_is_sized_by_its_inputs_unless_its_parent_is_writing_them(user):
    after_a_first_array(user)
    call = sheet(user, "next.txt", [12, 300])
    parent = user.submit("--hold", "--wrap", "sleep 2; echo more >>12.fq; sleep 60", env=NO_AGENT)
    call = [f"--dependency=afterok:{parent}", *call]
    child = user.submit(*call, env=NO_AGENT)
    assert memory_in_queue(user, child)[1] == 100 < memory_in_queue(user, child)[2]
    wait_for(lambda: set(limits_in_queue(user, child, "%r").values()) == {"Dependency"}, "both tasks to wait")
    user.out("scontrol", "release", parent)
    wait_for(lambda: "more" in user.read("12.fq"), "the parent to write")
    assert user.explain(*call)["input_bytes"] is None
    assert set(limits_in_queue(user, child, "%T").values()) == {"PENDING"}


def test_largest_input_of_an_array_is_found_among_all_its_tasks(user):
    user.script(READ + "wc $FQ")
    call = sheet(user, "all.txt", [1] * 2500)
    grow(user, "large.fq", 50)
    user.write("all.txt", user.read("all.txt").replace("1.fq\n" * 777, "1.fq\n" * 776 + "large.fq\n", 1))
    assert user.explain(*call)["input_bytes"] == 50 << 20
