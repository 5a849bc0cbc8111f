"""Arrays and dependents."""
import re
import time

import pytest

from harness import hog, wait_for

STRICT = "JobRequeue=0\nDependencyParameters=kill_invalid_depend"
FORGETFUL = "MinJobAge=2\nDependencyParameters=kill_invalid_depend"


def wait_for_file(user, name, seconds=240):
    wait_for(lambda: (user.folder / name).exists(), lambda: user.out("sfit", "status") + user.out("squeue"), seconds)


def stage(user, name, body, *directives, after=None):
    user.script(f"echo {name} >> ran\n{body}", *directives, retry=True, file=f"{name}.sh")
    return user.submit(*([f"--dependency={after}"] if after else []), "-J", f"{user.name}-{name}", f"{name}.sh")


@pytest.mark.slow
@pytest.mark.parametrize("site", ["", STRICT], ids=["default", "strict"], indirect=True)
def test_pipeline_gives_the_right_result_unattended(site):
    site.mkdir("parts")
    prepare = stage(site, "prepare", "seq 0 199 > numbers")
    array = stage(
        site,
        "square",
        f"""
        sleep 1
        n=$(sed -n "$((SLURM_ARRAY_TASK_ID + 1))p" numbers)
        if ((n % 10 < 3)); then {hog(40, 3)} || exit; fi
        echo $((n * n)) $SLURM_ARRAY_TASK_COUNT >> parts/$n""",
        "--array=0-199%30",
        "--mem=30",
        "-o parts/log.%a",
        after=f"afterok:{prepare}",
    )
    merge = stage(site, "merge", "cat parts/[0-9]* > merged", after=f"afterok:{array}")
    stage(
        site,
        "report",
        "awk '{sum += $1; count += $2} END {print NR, sum, count / NR}' merged > r; mv r report",
        after=f"afterok:{merge}",
    )
    wait_for(lambda: (site.folder / "report").exists(), lambda: site.why(array), 240)
    assert site.read("report") == f"200 {sum(n * n for n in range(200))} 200\n"
    ran = site.read("ran").split()
    assert [name for name in ran if name != "square"] == ["prepare", "merge", "report"]
    retried = {int(path.name.split(".")[1]) for path in site.folder.glob("parts/log.*.attempt*")}
    assert retried and all(n % 10 < 3 for n in retried)
    assert 200 < ran.count("square") <= 200 + len(list(site.folder.glob("parts/log.*.attempt*")))


def test_pending_tasks_get_what_their_siblings_needed_though_one_starts_meanwhile(user):
    user.shim(
        "scontrol",
        r"""
        if [[ $2 =~ ^JobId=([0-9]+)_\[2[-,] ]]; then
            $real release "${BASH_REMATCH[1]}_2"
            while [[ $(squeue -h -t pending -j "${BASH_REMATCH[1]}_2") ]]; do sleep 0.3; done
        fi
        exec $real "$@"
        """,
    )
    array = stage(user, "map", hog(70), "--array=0-4", "--mem=50", "--hold")
    user.out("scontrol", "release", f"{array}_[0-1]")
    wait_for(lambda: "as jobs like it have needed" in user.why(array), lambda: user.why(array))
    user.out("scontrol", "release", f"{array}_[3-4]")
    assert user.outcome(array)["tasks"] == {"completed": 5}
    story = user.why(array)
    assert re.findall(r"tasks? (\S+): raised to", story) == ["3-4"]
    assert story.index("task 2: attempt 1 ran out") < story.index("task 2: attempt 2 gets")
    assert [user.show(f"{array}_{task}")["Restarts"] != "0" for task in range(5)] == [True] * 3 + [False] * 2


def test_failed_tasks_are_requeued_in_one_call_and_aftercorr_follows(user):
    user.shim("scontrol", 'echo "$*" >> "$here/calls"; exec $real "$@"')
    user.env["SLURM_JOB_ID"] = "1"  # no agent yet, so that all the failures are seen in one poll
    array = stage(
        user,
        "map",
        f"((SLURM_ARRAY_TASK_ID % 2)) || {hog(90)} && touch done.$SLURM_ARRAY_TASK_ID",
        "--array=0-3%3",
        "--mem=50",
    )
    child = stage(user, "each", "test -e done.$SLURM_ARRAY_TASK_ID", "--array=0-3", after=f"aftercorr:{array}")
    wait_for(lambda: sorted(user.attempts(array)) == ["COMPLETED"] * 2 + ["FAILED"] * 2, "the first attempts")
    del user.env["SLURM_JOB_ID"]
    assert user.outcome(child)["tasks"] == {"completed": 4}
    assert [call for call in user.read("calls").splitlines() if "requeue" in call][0] == f"requeue {array}_[0,2]"
    assert user.read("ran").split().count("each") == 4
    assert user.show(f"{array}_0")["ArrayTaskThrottle"] == "3"


def test_nothing_in_a_cancelled_array_is_retried(user):
    user.env["SLURM_JOB_ID"] = "1"
    array = stage(user, "map", f"((SLURM_ARRAY_TASK_ID)) && sleep 100; {hog(90)}", "--array=0-5%3", "--mem=50")
    user.wait_for_state(f"{array}_0", "FAILED")
    user.out("scancel", array)
    wait_for(lambda: re.search(r"_0\|FAILED.*\]\|CANCELLED", str(user.attempts(array, "JobID,State"))), "accounting")
    # Now and then, the row of the tasks that were cancelled while pending still names those that had started.
    user.shim("sacct", r'$real "$@" | sed "s/_\[[0-9]-5/_[0-5/"')
    del user.env["SLURM_JOB_ID"]
    wait_for(lambda: "its array was cancelled" in user.why(f"{array}_0"), lambda: user.why(array))
    assert user.show(f"{array}_0")["Restarts"] == "0"


@pytest.mark.parametrize("site", ["MinJobAge=30"], ids=["own"], indirect=True)
def test_waiting_tasks_that_are_cancelled_without_a_trace_end_and_the_others_are_still_retried(site):
    array = stage(site, "map", hog("$((SLURM_ARRAY_TASK_ID ? 1 : 90))"), "--array=0-9", "--mem=50", "--hold")
    site.out("scancel", f"{array}_9")
    wait_for(lambda: "1 cancelled" in site.why(array), lambda: site.why(array))
    # Now only an earlier poll can show that they have left too soon.
    time.sleep(31)
    site.out("scancel", f"{array}_[2-8]")
    site.out("scontrol", "release", array)
    assert site.outcome(array)["tasks"] == {"completed": 2, "cancelled": 8}


def test_children_end_as_they_would_have_when_the_agent_gives_up(user):
    body = f"#SFIT attempts=2\nsleep $((SLURM_RESTART_COUNT * 10)); {hog('$((SLURM_MEM_PER_NODE + 20))')}"
    user.script(body, "--mem=50", "--hold", retry=True)
    parent = user.submit("job.sh")
    waits = user.submit(f"--dependency=afterok:{parent}", "--wrap=true")
    dies = user.submit(f"--dependency=afterok:{parent}", "--kill-on-invalid-dep=yes", "--wrap=true")
    user.out("scontrol", "release", parent)
    wait_for(lambda: user.show(parent)["Restarts"] == "1", "the retry")
    assert user.show(dies)["JobState"] == "PENDING"
    assert user.outcome(parent)["state"] == "failed"
    user.wait_for_state(dies, "CANCELLED")
    assert user.show(waits)["JobState"] == "PENDING" and "(failed)" in user.show(waits)["Dependency"]


@pytest.mark.slow
@pytest.mark.parametrize("site", [FORGETFUL], ids=["forgetful"], indirect=True)
def test_forgotten_jobs_are_submitted_anew_and_their_children_follow(site):
    site.mkdir("work")
    site.env["SLURM_JOB_ID"] = "1"
    site.script(f'{hog(90)} && printf "%s|" "$PWD" "$@" "$WORD" > result', "--mem=50", "--comment=mine", retry=True)
    single = site.submit("-D", "work", "./job.sh", "a b", "$(x)", env={"WORD": "two\nlines"})
    array = stage(
        site,
        "map",
        f"((SLURM_ARRAY_TASK_ID != 2)) || {hog(90)} || exit\n"
        "echo $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT >> tasks",
        "--array=0-3",
        "--mem=50",
    )
    child = stage(site, "merge", "sort tasks > m; cat work/result >> m; mv m merged", after=f"afterok:{single}:{array}")
    site.script("exit 9")
    wait_for(
        lambda: site.out("squeue", "-h", "-t", "all", "-o", "%i").split() == [child], "the controller to forget", 200
    )

    del site.env["SLURM_JOB_ID"]
    wait_for(lambda: "submitted again as job" in site.why(single), "any sfit command to revive the agent")
    stage(site, "late", "cp work/result l; mv l late", after=f"afterok:{single}")
    wait_for_file(site, "merged")
    wait_for_file(site, "late")
    result = f"{site.folder}/work|a b|$(x)|two\nlines|"
    assert site.read("merged") == "0/4\n1/4\n2/4\n3/4\n" + result and site.read("late") == result
    assert site.attempts(site.outcome(single)["current_id"], "Comment")[-1].startswith("mine [sfit:")
