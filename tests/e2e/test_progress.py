"""Running jobs: their progress, their hangs, and the commands that follow them."""
import json
import os
import re
import signal
import time

import pytest

from harness import FAST_AGENT, NO_AGENT, hog, wait_for
from test_causes import TWO_NODES, why, why_json
from test_nodes import FIRST_NODE_ONLY, NOTE_NODE, nodes_of
from test_telling import wait_until_recorded

GPU_ERROR = "echo 'torch.OutOfMemoryError: CUDA out of memory'"
SPIN = "flock alive nice -n 19 perl -e 'alarm 120; 1 while 1'"


def steps(total, pause=1, last=None):
    return f"for i in $(seq {last or total}); do sleep {pause}; echo step $i/{total}; done"


def progress_past(user, job, share):
    def reached():
        progress = why_json(user, job)["progress"]
        return progress if progress and progress["done"] >= share and progress["seconds_left"] else None

    return wait_for(reached, lambda: user.why(job))


def attention(user, job):
    page = user.out("sfit", "status").split("\nIn the queue")[0].split("\nEnded")[0]
    found = re.search(rf"^{job} .*\n((?:  .*\n)+)", page + "\n", re.M) if page.startswith("Need") else None
    return " ".join(found[1].split()) if found else ""


def test_late_job_is_told_with_what_can_be_done(user):
    job = user.submit(user.script(steps(200), "-t 2"), program="sbatch")
    wait_for(lambda: "will not finish in time" in attention(user, job), lambda: user.why(job))
    story = why(user, job)
    assert re.search(r"it is at step \d+ of 200, and that count alone needs about [345] min", story)
    assert "of 100M." in story
    assert f"Only an operator can extend it, with `scontrol update JobId={job} TimeLimit=" in story
    user.shell(why_json(user, job)["next"], check=True)
    assert user.show(job)["TimeLimit"] in ("00:05:00", "00:06:00", "00:07:00")


@pytest.mark.parametrize(
    "program",
    [
        "/usr/bin/python3 -c 'import time, tqdm\nfor _ in tqdm.trange(200, colour=\"green\"): time.sleep(0.5)'",
        "truncate -s 50M a; rsync --bwlimit=512 --info=progress2 a b",
        "echo -e 'rule r\\n command = sleep 2' >build.ninja; printf 'build %s: r\\n' {1..50} >>build.ninja; ninja -j1",
    ],
    ids=["tqdm", "rsync", "ninja"],
)
def test_real_programs_progress_is_read(user, program):
    job = user.submit(user.script(program, "-t 5"))
    progress = progress_past(user, job, 0.15)
    assert progress["seconds_left"] == pytest.approx(100 * (1 - progress["done"]), rel=0.35)
    story = user.why(job)
    assert "should end in about" in story and "\\x1b" not in story and not why_json(user, job)["needs_attention"]
    assert re.search(rf"^{job} .* running, count at \d+% with .* left", user.out("sfit", "status"), re.M)


def test_time_left_is_said_of_the_count_and_not_of_the_job(user):
    job = user.submit(user.script(f"{steps(60)}; sleep 200", "-t 5"))
    progress_past(user, job, 0.05)
    assert re.search(r"that count should end in about [^.]*\. The job may have more to do", why(user, job))


def test_progress_is_given_for_a_task_and_not_for_its_array(user):
    job = user.submit(user.script(f"((SLURM_ARRAY_TASK_ID == 2)) || {steps(60)}; sleep 200", "-t 5", "-a 1-2"))
    progress_past(user, f"{job}_1", 0.05)
    assert why_json(user, job)["progress"] is None


def test_coloured_bar_of_a_failed_job_is_shown_in_its_last_state(user):
    bar = "import os, tqdm\nfor i in tqdm.trange(9, colour='green', mininterval=0): i < 7 or os._exit(3)"
    job = user.submit(user.script(f'/usr/bin/python3 -c "{bar}"'))
    wait_until_recorded(user, job)
    assert re.findall(r"  \| (.*)", user.why(job))[0].count("7/9") == user.why(job).count("/9 [") == 1
    assert "x1b" not in user.why(job)


@pytest.mark.slow
def test_watched_job_is_warned_of_once_and_retried_with_what_it_needs(user):
    user.write("tell", '#!/bin/bash\necho "$@" >>"$(dirname "$0")/told"\n', 0o755)
    user.configure(agent=f'[agent]\nshortest_poll = 1\nlongest_poll = 2\nnotify = ["{user.folder}/tell"]\n')
    job = user.submit(user.script(f"[[ ! $SLURM_RESTART_COUNT ]] || exit 0; {steps(150, 2)}", "-t 1", retry=True))
    entry = user.outcome(job, 240)
    assert entry["attempt"] == 2 and 6 <= entry["limits"]["time_minutes"] <= 8, user.why(job)
    wait_for(lambda: "rescue" in user.read("told"), "the last notice")
    assert user.read("told") == f"warning {job}\nrescue {job}\n"


@pytest.mark.slow
def test_progress_sizes_the_next_submission_with_no_agent(user):
    job = user.submit(user.script(steps(150, 2), "-t 1"), env=NO_AGENT)
    wait_until_recorded(user, job)
    assert 6 <= user.explain("job.sh", env=NO_AGENT)["adjusted"]["time_minutes"] <= 8
    assert "By the progress in its log, it needs about 5 min or more" in why(user, job)
    user.out("sfit", "sync")
    assert f"job {job} was on course for" in user.on_terminal("sfit-sbatch", "-H", "job.sh")


@pytest.mark.slow
def test_job_that_no_partition_could_finish_is_not_retried(user):
    entry = user.outcome(user.submit(user.script(steps(700), "-t 1", retry=True)), 240)
    assert entry["attempt"] == 1 and "`#SFIT resume` might finish it" in entry["outcome"]


@pytest.mark.slow
def test_deadlock_is_named_with_what_it_holds(user):
    job = user.submit(user.script("echo starting; sleep 600", "-t 4 --gres=gpu:2"), env=NO_AGENT)
    wait_for(lambda: "seems stalled" in attention(user, job), lambda: user.why(job))
    assert "it holds 2 GPUs and 1 CPU" in attention(user, job) and user.show(job)["JobState"] == "RUNNING"


@pytest.mark.parametrize("hang", ["flock alive sleep 600", SPIN], ids=["idle", "spinning"])
def test_hung_job_is_ended_and_retried_on_another_node_before_its_child(both, hang):
    body = f"{NOTE_NODE}; {steps(100, 1, 8)}; [[ $SLURM_RESTART_COUNT ]] || {hang}"
    job = both.submit(both.script(body, "-p both --gres=gpu:2", sfit="stall=0:10"))
    child = both.submit("-J", "child", "-d", f"afterok:{job}", "--wrap", "cp runs seen")
    assert both.outcome(job)["state"] == "completed" and "so it is ended" in why(both, job)
    both.wait_for_state(child, "COMPLETED")
    assert sorted(nodes_of(both)) == ["n1", "n2"] and both.read("seen") == both.read("runs")
    assert both.run("flock", "--nonblock", "alive", "true").returncode == 0


@pytest.mark.parametrize(
    "log, agent, words",
    [
        ("%j.log", "", "If that lasts, sfit ends it"),
        ("run.log", "", "only if its id is in the names of its logs"),
        ("moved-%j.log", "", "as it was submitted"),
        ("%j.log", "sentinel = true\n", "No agent is running"),
    ],
    ids=["own log", "fixed log", "moved log", "sentinel"],
)
def test_end_of_a_spinning_job_is_promised_only_if_the_agent_would_end_it(user, log, agent, words):
    user.configure(agent=FAST_AGENT + agent)
    job = user.submit(user.script(f"{steps(100, 1, 8)}; {SPIN}", f"-o {log}", "-t 5", "-H", sfit="stall=0:20"))
    if "moved" in log:
        user.out("scontrol", "update", f"JobId={job}", f"StdOut={user.folder}/%j.log")
    user.out("scontrol", "release", job)
    story = wait_for(lambda: re.search("may be deadlocked.*", why(user, job)), lambda: user.why(job))[0]
    assert words in story and (f"scancel {job}" in story) != ("sfit ends it" in story)


def test_job_that_stalls_twice_is_not_retried_again(user):
    entry = user.outcome(user.submit(user.script("srun sleep 600", "-a 4", sfit="stall=0:08")))
    assert (entry["attempt"], entry["cause"]) == (2, "hang") and "stalled a second time" in entry["outcome"]


def test_hung_tasks_are_ended_together_and_their_sibling_is_spared(user):
    work = f"((SLURM_ARRAY_TASK_ID < 3)) || {{ {steps(25)}; exit; }}; [[ $SLURM_RESTART_COUNT ]] || sleep 600"
    entry = user.outcome(user.submit(user.script(work, "-a 1-3", sfit="stall=0:08")))
    assert (entry["tasks"], entry["retries"]) == ({"completed": 3}, 2)


@pytest.mark.parametrize(
    "work",
    ["timeout 40 perl -e '1 while 1'; true", "for i in $(seq 20); do sleep 2; echo >>data; done"],
    ids=["computing", "writing"],
)
def test_job_that_works_in_silence_is_not_ended(user, work):
    entry = user.outcome(user.submit(user.script(f"{steps(6)}; {work}", sfit="stall=0:20")))
    assert (entry["state"], entry["attempt"]) == ("completed", 1)


@pytest.mark.slow
@pytest.mark.parametrize("stall", ["", "stall=0:10"], ids=["at its limit", "under stall"])
def test_job_that_hangs_after_running_out_of_gpu_memory_gets_the_next_type(both, stall):
    body = f"{NOTE_NODE}; [[ $SLURMD_NODENAME == n2 ]] || {{ {GPU_ERROR}; sleep 600; }}"
    job = both.submit(both.script(body, "-p both -t 1 --gres=gpu:small:1", sfit=f"gpus=small,large {stall}"))
    entry = both.outcome(job, 240)
    assert (entry["state"], entry["limits"]["time_minutes"]) == ("completed", 1) and nodes_of(both) == ["n1", "n2"]


@pytest.mark.slow
def test_error_that_the_job_has_worked_on_past_still_earns_more_time(both):
    body = f"{NOTE_NODE}; [[ ! $SLURM_RESTART_COUNT ]] || exit 0; {GPU_ERROR}; while sleep 5; do echo working; done"
    both.script(body, "-p both -t 1 --gres=gpu:small:1", sfit="gpus=small,large")
    entry = both.outcome(both.submit("job.sh"), 240)
    assert entry["limits"]["time_minutes"] > 1 and nodes_of(both) == ["n1", "n1"]


@pytest.mark.slow
def test_slow_download_gets_more_time_and_a_silent_job_does_not(user):
    # Idle CPUs count as a hang only after a quarter of an hour, so accounting is made to say that each ran so long.
    lengthen = '{ for (i = 1; i <= NF; i++) if ($i == "Elapsed") n = i } n && $n ~ /^00:0[23]/ { $n = "00:16:00" } 1'
    user.shim("sacct", f"$real \"$@\" | awk -F '\x1f' -v OFS='\x1f' '{lengthen}'")
    done = "[[ ! $SLURM_RESTART_COUNT ]] || exit 0"
    growing = user.submit(user.script(f"{done}; while sleep 3; do echo 1K; done", "-p long -t 2", retry=True))
    silent = user.submit(user.script("echo 1K; sleep 600", "-p long -t 2", retry=True, file="b.sh"))
    assert user.outcome(growing, 300)["state"] == "completed"
    assert user.outcome(silent, 300)["cause"] == "hang"


@pytest.mark.slow
def test_timeout_with_no_work_at_its_end_earns_no_time(user):
    entry = user.outcome(user.submit(user.script(f"{steps(100, 1, 9)}; sleep 600", "-t 2", retry=True)), 300)
    assert (entry["attempt"], entry["cause"]) == (1, "hang")


def test_log_is_followed_through_waiting_and_a_retry(user):
    body = f"echo run ${{SLURM_RESTART_COUNT:-0}}; {hog(90)} && echo done"
    job = user.submit(user.script(body, "-H --mem=50", retry=True))
    assert "has no log yet" in user.run("sfit", "logs", user.name).stderr
    following, waiting = user.start("sfit", "logs", "-f", job), user.start("sfit", "wait", job)
    user.out("scontrol", "release", job)
    assert waiting.wait(200) == 0 and user.outcome(job)["attempt"] == 2
    for text in following.communicate(timeout=60)[0], user.out("sfit", "logs", job):
        assert re.findall("(?m)^(?:run .|done)$", text) == ["run 0", "run 1", "done"]


def test_array_is_waited_for_and_its_logs_are_named(user):
    user.script("echo task $SLURM_ARRAY_TASK_ID; ((SLURM_ARRAY_TASK_ID < 3))", "-a 1-3")
    job = user.submit("job.sh", program="sbatch")
    result = user.run("sfit", "wait", job)
    assert result.returncode == 1 and "has 1 failed, 2 completed" in result.stderr
    assert user.run("sfit", "wait", f"{job}_[1-2]").returncode == 0
    assert user.out("sfit", "logs", f"{job}_2") == "task 2\n"
    assert f"slurm-{job}_3.out <==\ntask 3\n" in user.out("sfit", "logs", job)


def test_log_of_a_forgotten_job_is_found_and_cannot_steer_a_terminal(forgetful):
    job = forgetful.submit(forgetful.script(r"printf 'a\e]0;title\a\e[31mb\n'", "-o %x.%j.log"))
    wait_for(lambda: job not in forgetful.queued(), "the controller to forget it")
    assert forgetful.in_terminal("sfit", "logs", job) == "a\x1b[31mb\n"


def test_log_of_an_earlier_job_is_not_shown(user):
    earlier = time.time() - 60
    os.utime(user.write("run.log", "another job's\n", 0o444), (earlier, earlier))
    job = user.submit(user.script("echo own", "-o run.log"))
    wait_until_recorded(user, job)
    result = user.run("sfit", "logs", job)
    assert (result.returncode, result.stdout) == (1, "") and "run.log is left out" in result.stderr


def test_log_that_a_later_job_has_written_is_shown_with_a_warning(user):
    job = user.submit(user.script("echo own", "-o run.log"))
    wait_until_recorded(user, job)
    assert user.run("sfit", "logs", job).stderr == ""
    later = time.time() + 10
    os.utime(user.write("run.log", "another job's\n"), (later, later))
    assert "may hold another job's output" in " ".join(user.run("sfit", "logs", job).stderr.split())


def test_log_with_the_jobs_id_is_shown_though_the_file_servers_clock_is_slow(user):
    job = user.submit(user.script("echo own; touch -d '1 minute ago' slurm-$SLURM_JOB_ID.out"))
    wait_until_recorded(user, job)
    assert user.out("sfit", "logs", job) == "own\n"


def start_waiting(user, job):
    """Returns `sfit wait`, once it has seen the queue stand still."""
    user.shim("squeue", '$real "$@"; echo >>$here/asked')
    user.write("asked", "")
    waiting = user.start("sfit", "wait", job)
    wait_for(lambda: len(user.read("asked")) >= 5, "it to read the queue")
    assert waiting.poll() is None
    return waiting


@pytest.mark.parametrize("site", ["EnforcePartLimits=NO"], ids=["lenient"], indirect=True)
def test_wait_gives_up_when_only_the_reason_has_changed(site):
    job = site.submit(site.script("true", "-p short", "-t 5", "--begin=now+1hour"), program="sbatch")
    waiting = start_waiting(site, job)
    site.testbed.administer("scontrol", "update", "PartitionName=short", "MaxTime=1")
    site.out("scontrol", "update", f"JobId={job}", "StartTime=now")
    assert "can never start" in waiting.communicate(timeout=60)[1]


def test_wait_gives_up_when_the_agent_gives_up_on_a_parent(user):
    parent = user.submit(user.script("false", retry=True), env=NO_AGENT)
    child = user.submit("-d", f"afterok:{parent}", "--wrap=true", program="sbatch")
    wait_for(lambda: user.show(child)["Reason"] == "DependencyNeverSatisfied", "the parent to fail")
    user.env |= NO_AGENT
    waiting = start_waiting(user, child)
    user.poll_until("exit")
    assert "cannot start" in waiting.communicate(timeout=60)[1]


@pytest.mark.parametrize("site", [TWO_NODES], ids=["own"], indirect=True)
def test_wait_outlasts_a_failure_for_which_the_node_is_then_blamed(site):
    site.script(f"{FIRST_NODE_ONLY} && sleep 3", "-p both", "-c 8", "-H", retry=True)
    jobs = [site.submit("job.sh", str(number)) for number in range(9)]
    site.out("scontrol", "release", jobs[0])
    assert site.outcome(jobs[0])["state"] == "failed"
    note = site.out("sfit", "status", "--note")
    waiting = site.start("sfit", "wait", jobs[0])
    site.out("scontrol", "release", ",".join(jobs[1:]))
    assert waiting.wait(150) == 0 and f"job {jobs[0]} " in note and "will not be retried" not in note


def test_wait_gives_up_on_a_job_that_can_never_start_and_leaves_on_an_interrupt(user):
    parent = user.submit(user.script("false"))
    child = user.submit("-d", f"afterok:{parent}", "--wrap=true")
    assert "cannot start" in user.run("sfit", "wait", child).stderr
    held = user.submit("-H", "--wrap=true")
    for command in ("wait", held), ("logs", "-f", held):
        process = user.start("env", "--default-signal=INT", "sfit", *command)
        assert user.run("sleep", "2") and process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT and user.show(held)["JobState"] == "PENDING"
    assert "you have no job 999999" in user.run("sfit", "wait", "999999").stderr


def test_log_alone_gives_its_progress(user):
    user.write("a.log", "".join(f"step {i}/200\n" for i in range(71)) + "*** JOB 1 CANCELLED DUE TO TIME LIMIT ***\n")
    answer = json.loads(user.out("sfit", "why", "--log", "a.log", "--json"))
    assert (answer["cause"], answer["progress"]) == ("time", {"done": 0.35, "seconds_left": None})
