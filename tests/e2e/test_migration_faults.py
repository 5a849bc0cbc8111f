"""Whatever goes wrong on the way, there is one remote job, and nothing is left behind."""
import hashlib
import json
import os
import time

import pytest

from far_side import Server, certificate
from harness import wait_for
from targets import waiting


def runs_once(user, target, job=None):
    job = job or waiting(user)
    user.out("sfit", "migrate", job)
    assert user.outcome(job, 200)["state"] == "completed", user.why(job)
    assert target.jobs() == ["COMPLETED"] and user.attempts(job)[0].startswith("CANCELLED")
    assert not (target.server and target.server.faults), "a fault did not happen"
    target.check_secrets()
    return job


@pytest.mark.parametrize(
    "target, submit, poll",
    [("slurmrestd", "job/submit", "GET /slurm/v0.0.38/job/"), ("aws-batch", "submitjob", "describejobs")],
    indirect=["target"],
)
@pytest.mark.parametrize("fault", ["lost", "killed", "cut", 429, pytest.param(503, marks=pytest.mark.slow)])
def test_http_faults(user, target, submit, poll, fault):
    target.server.faults = [(submit, user.kill_agents if fault == "killed" else fault)]
    target.server.faults += [(poll, each) for each in (500, 429, "lost")]
    job = runs_once(user, target)
    assert user.read("result") == "done\n"
    if fault == 503:
        assert "its submission was never answered" in user.why(job)
    else:
        target.wait_until_tidy()


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
@pytest.mark.parametrize("fault", ["lost reply", "killed agent", "dropped transfers"])
def test_ssh_faults(user, target, fault):
    user.write("input", data := os.urandom(3 << 20))
    once = 'mkdir "$here/once" 2>/dev/null || exec "$real" "$@"'
    if fault == "lost reply":
        target.shim("sbatch", f'{once}\n"$real" "$@" >/dev/null; exit 255')
    elif fault == "killed agent":
        target.shim("sbatch", f'{once}\n"$real" "$@"; sleep 5')
    else:
        target.shim(
            "rsync",
            '[[ $1 == --server ]] || exec "$real" "$@"\n'
            'if [[ $2 == --sender ]]; then mkdir "$here/down" 2>/dev/null || exec "$real" "$@"\n'
            '"$real" "$@" | dd bs=4096 count=100 2>/dev/null; kill $PPID\n'
            'else mkdir "$here/up" 2>/dev/null || exec "$real" "$@"\n'
            'dd bs=4096 count=100 2>/dev/null | "$real" "$@"; fi',
        )
    job = waiting(user, "cp input result", sfit="input=input output=result")
    if fault == "killed agent":
        user.out("sfit", "migrate", job)
        wait_for(target.jobs, "the submission")
        user.kill_agents()
        assert user.outcome(job)["state"] == "completed" and target.jobs() == ["COMPLETED"]
    else:
        runs_once(user, target, job)
        assert user.why(job).count("trying again") == (2 if fault == "dropped transfers" else 1), user.why(job)
    assert (user.folder / "result").read_bytes() == data
    target.wait_until_tidy()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_submission_that_arrives_after_it_was_given_up_does_no_work(user, target):
    target.shim(
        "sbatch",
        'mkdir "$here/once" 2>/dev/null || exec "$real" "$@"\n'
        '(until [ -e "$here/go" ]; do sleep 0.5; done; "$real" "$@") >/dev/null 2>&1 </dev/null &\nexit 255',
    )
    job = waiting(user, f"echo ran >>{user.folder}/runs")
    try:
        runs_once(user, target, job)
    finally:
        target.far.write("go", "")
    wait_for(lambda: target.jobs()[1:] in (["FAILED"], ["CANCELLED"]), "the late job to end")
    assert user.read("runs") == "ran\n"


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_job_that_its_target_refuses_goes_back_to_the_queue_at_home(user, target):
    target.configure('qos = "unheard-of"')
    job = waiting(user)
    user.out("sfit", "migrate", job)
    assert user.outcome(job)["target"] is None and user.read("result") == "done\n"
    assert "Invalid qos" in user.why(job) and user.status()["cloud"]["spent"] == 0
    target.wait_until_tidy()


@pytest.mark.parametrize("target", ["slurmrestd"], indirect=True)
@pytest.mark.parametrize("source", ["file", "command"])
def test_expired_token_is_not_taken_for_a_lost_job(user, target, source):
    target.secrets.append(short := target.token(lifespan=12))
    expiry = time.monotonic() + 13
    path = user.write("token", f"SLURM_JWT={short}\n", 0o600)
    target.configure(f'token_file = "{path}"' if source == "file" else f'token_command = ["cat", "{path}"]')
    del user.env["SFIT_JWT"]
    job = waiting(user, f"until [ -e {user.folder}/go ]; do sleep 0.5; done; echo done >result")
    user.out("sfit", "migrate", job)
    time.sleep(max(0, expiry - time.monotonic()))
    wait_for(lambda: "has the token expired?" in user.why(job), lambda: user.why(job))
    user.write("go", "")
    user.write("token", target.secrets[0], 0o600)
    assert user.outcome(job)["state"] == "completed" and target.jobs() == ["COMPLETED"]
    target.check_secrets()


@pytest.mark.parametrize("target", ["slurmrestd"], indirect=True)
def test_forget_reaches_the_target_with_its_present_settings(user, target):
    job = waiting(user, "sleep 100")
    user.out("sfit", "migrate", job)
    wait_for(lambda: " on far\n" in user.why(job) and target.jobs() == ["RUNNING"], lambda: user.why(job))
    target.configure(f'token_file = "{user.write("token", user.env.pop("SFIT_JWT"), 0o600)}"')
    assert user.out("sfit", "forget", job) == f"job {job} is cancelled on far\n"


@pytest.mark.parametrize("target", ["aws-batch"], indirect=True)
def test_large_files_move_in_parts_despite_drops_and_expired_keys(user, target):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"):
        del user.env[name]
    keys = {
        "Version": 1,
        "AccessKeyId": "USERKEY",
        "SecretAccessKey": target.secrets[0],
        "SessionToken": target.secrets[1],
    }
    user.write("keys", json.dumps(keys))
    user.mkdir(".aws")
    user.write(".aws/config", "[default]\nregion = wrong\n[profile lab]\nregion = eu-west-1\ns3 =\n  region = nested\n")
    user.write(".aws/credentials", f"\ufeff[lab]\r\ncredential_process = cat {user.folder}/keys\r\n")
    user.env["AWS_PROFILE"] = "lab"

    def rotate_keys():
        target.aws.expired.add("USERKEY")
        target.aws.secrets["NEWKEY"] = target.secrets[0]
        user.write("keys", json.dumps(keys | {"AccessKeyId": "NEWKEY"}))

    user.write("big input", data := os.urandom(40 << 20))
    target.server.faults = [("big%20input?uploads", "lost"), ("partNumber=2", 500), ("partNumber=3", rotate_keys)]
    target.server.faults += [("GET /bucket/jobs/", 503)]
    job = waiting(user, "cp big* result", sfit='"input=big input" output=result')
    runs_once(user, target, job)
    assert hashlib.sha1((user.folder / "result").read_bytes()).digest() == hashlib.sha1(data).digest()
    assert target.aws.largest_body <= 16 << 20
    target.wait_until_tidy()


@pytest.mark.parametrize("target", ["aws-batch"], indirect=True)
def test_dropped_download_and_hostile_keys_leave_only_whole_results(user, target):
    def plant():
        place = "jobs/" + next(iter(target.aws.jobs.values()))["jobName"].removeprefix("sfit-")
        target.aws.objects |= {f"{place}/out/{name}": b"x" for name in ("result/../../../escaped", "unlisted")}
        target.server.faults += [(f"GET /bucket/{place}/out/result", "cut")] * 5

    target.server.faults = [("submitjob", plant)]
    job = runs_once(user, target)
    assert user.read("result") == "done\n" and "was lost; trying again" in user.why(job)
    assert not list(user.folder.rglob("escaped")) and not list(user.folder.rglob("unlisted"))


@pytest.mark.parametrize("target", ["slurmrestd"], indirect=True)
def test_certificates_are_verified(user, target):
    assert user.run("sfit", "targets").returncode == 0
    impostor_keys = certificate(user, "another-name")
    impostor = target.own(Server(lambda *_: (200, {}, b"{}"), impostor_keys))
    trusting = target.settings
    for settings in (
        "\n".join(line for line in trusting.splitlines() if "ca_file" not in line),
        trusting.replace(target.server.url, impostor.url).replace(str(target.keys[0]), str(impostor_keys[0])),
    ):
        target.settings = settings
        target.configure()
        target.server.requests.clear()
        result = user.run("sfit", "targets")
        assert result.returncode == 1 and "is not trusted, or is for another name" in result.stdout
        assert target.server.requests == impostor.requests == []
