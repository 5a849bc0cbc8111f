"""sfit replay and sfit train, and the advice that the wrapper gives."""
import csv
import json
import time

from harness import WRAPPER


def swf(jobs):
    """One user, whose jobs take ten minutes; each fifth is another program that needs thrice its hour."""
    return "".join(
        f"{n} {n * 20000} 5 {10800 if n % 5 == 0 else 600 + n % 7} 4 -1 1024 4 {3600 if n % 5 == 0 else 36000} 8192 "
        f"1 1 1 {1 + (n % 5 == 0)} 1 -1 -1 -1\n"
        for n in range(1, jobs + 1)
    )


def test_replay_compares_sfit_with_the_baselines(user):
    user.write("log", swf(300))
    result = json.loads(
        user.out("sfit", "replay", "log", "--mode", "fit", "--retry", "--soft-limits", "--json", "--decisions", "d.csv")
    )
    assert set(result["baselines"]) == {"last_two", "percentile_90", "largest_share", "doubling", "raise_only"}
    assert result["sfit"]["failures_prevented"] == 1 and result["sfit"]["new_kills"] == 0
    assert result["sfit"]["time_slack_removed"] <= 0 and result["baselines"]["doubling"]["time_slack_removed"] == 0
    rows = list(csv.DictReader(user.read("d.csv").splitlines()))
    assert len({row["job_id"] for row in rows}) == 300
    assert [row["attempt"] for row in rows if row["job_id"] == "5"][:2] == ["1", "2"]
    assert "mean of the last two" in user.out("sfit", "replay", "log")
    user.configure("hard_time_cuts = true")
    result = json.loads(user.out("sfit", "replay", "log", "--mode", "fit", "--soft-limits", "--json"))
    assert result["sfit"]["time_slack_removed"] > 0.1 and result["sfit"]["new_kills"] == 0


def test_replay_and_train_use_the_users_own_history(user):
    assert "sfit sync" in user.run("sfit", "replay").stderr
    user.write("log", swf(600))
    user.out("sfit", "import", "--soft-limits", "log")
    assert json.loads(user.out("sfit", "replay", "--json"))["jobs"] == 600
    snapshot = (user.state / "snapshot").read_bytes()
    assert f"wrote {user.state}/model.json" in user.out("sfit", "train")
    assert (user.state / "snapshot").read_bytes() != snapshot
    assert "the model stays as it is" in user.out("sfit", "train")
    assert "need: " in user.out("sfit", "train", "--all-users", "--output", "site.json")


def test_wrapper_warns_of_a_failure_that_no_limit_will_fix(user):
    user.teach(state="FAILED", seconds=3)
    user.script("true", "--mem=4000", "-t 8")
    assert "likely to fail for a reason that no limit will fix" in user.on_terminal(WRAPPER, "-H", "job.sh")
    assert user.explain("job.sh")["forecast"]["outcome"]["other_failure"] > 0.5


def test_wrapper_advises_on_idle_cores_and_changes_none(user):
    rows = [
        f"{n}|{user.name}|COMPLETED|{int(time.time()) - 9000 + n}|00:05:00|00:08:00|8|04:55.100" for n in range(1, 5)
    ]
    user.out(
        "sfit", "import", "-", stdin="\n".join(["JobID|JobName|State|Submit|Elapsed|Timelimit|NCPUS|TotalCPU", *rows])
    )
    user.script("true", "-c 8", "-t 8")
    assert "keep 1.0 cores busy, and it asks for 8; 1 would do" in user.on_terminal(
        WRAPPER, "-H", "job.sh", env={"SFIT_MODE": "fit"}
    )
    assert user.show(user.jobs[0])["NumCPUs"] == "8"


def test_larger_input_file_raises_the_limit(user):
    for name, mebibytes in (("small", 2), ("large", 20)):
        with open(user.write(name, ""), "w") as file:
            file.truncate(mebibytes << 20)
    user.script("perl -e 'vec($x, 30 * -s shift, 8) = 1; sleep 4' $1", "--mem=200", retry=True)
    assert user.outcome(user.submit("job.sh", "small"))["state"] == "completed"
    assert user.explain("job.sh", "small")["added_options"] == ["--requeue"]
    assert "10.0 times as large" in user.explain("job.sh", "large")["notes"][0]
    assert user.outcome(user.submit("job.sh", "large"))["attempt"] == 1
    text = user.out("sfit", "explain", "--", "job.sh", "large")
    assert "nine times in ten" in text and "risk of running out" in text and user.jobs[1] in text
