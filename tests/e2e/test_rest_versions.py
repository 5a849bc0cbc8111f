"""slurmrestd's later API versions, which Debian 12 cannot run: a stand-in that keeps to their published schemas."""
import json
import re
import time

import jsonschema
import pytest

from far_side import Server, certificate
from harness import REPOSITORY
from targets import waiting


def number(value):
    return {"set": True, "infinite": False, "number": value}


class LaterSlurmrestd:
    """Runs a job at once. The controller shows it as completing, and then only accounting has it."""

    def __init__(self, user, version):
        self.user, self.version = user, version
        self.operations = json.loads((REPOSITORY / f"tests/data/slurmrestd/v0.0.{version}.json").read_text())
        self.submitted = []
        self.polls = 0
        self.minutes = {"big": 60}  # by partition

    def answer(self, method, path, headers, body):
        assert headers["X-SLURM-USER-TOKEN"] == "a.b.c"
        if path == "/openapi/v3":
            others = [f"/slurm/v0.0.{version}/job/submit" for version in (39, 99)]
            paths = [name.split()[1] for name in self.operations] + others
            return 200, {}, json.dumps({"paths": dict.fromkeys(paths, {})}).encode()
        name = f"{method.lower()} {re.sub(r'/7$', '/{job_id}', path)}"
        operation = self.operations.get(name) or self.operations[name + "/"]
        if body:
            jsonschema.validate(json.loads(body), operation["request"])
        reply = self.reply(path, body)
        jsonschema.validate(reply, operation["answer"])
        return 404 if reply.get("errors") else 200, {}, json.dumps(reply).encode()

    def reply(self, path, body):
        if path.endswith("partitions"):
            return {"partitions": [{"name": n, "maximums": {"time": number(m)}} for n, m in self.minutes.items()]}
        if path.endswith("nodes"):
            return {"nodes": [{"partitions": ["big"], "real_memory": 4096, "cpus": 8}]}
        if path.endswith("submit"):
            self.submitted.append(job := json.loads(body)["job"])
            self.user.out("sh", "-c", job["script"], env=dict(entry.split("=", 1) for entry in job["environment"]))
            return {"job_id": 7}
        job = {"name": self.submitted[0]["name"]}
        now = int(time.time())
        if path.startswith("/slurmdb"):
            return {"jobs": [job | {"state": {"current": ["COMPLETED"]}, "time": {"start": now - 10, "end": now}}]}
        self.polls += 1
        if self.polls == 1:
            return {"jobs": [job | {"job_id": 7, "job_state": ["FAILED", "COMPLETING"], "start_time": number(now)}]}
        return {"errors": [{"error_number": 2017, "error": "Invalid job id specified"}]}


def serve(user, slurmrestd, settings=""):
    keys = certificate(user)
    server = Server(slurmrestd.answer, keys)
    user.env["SFIT_JWT"] = "a.b.c"
    user.configure(
        f'[cloud]\nmonthly_budget = 50\n[[cloud.target]]\nname = "far"\nkind = "slurmrestd"\nurl = "{server.url}"\n'
        f'price_per_core_hour = 3.6\nca_file = "{keys[0]}"\ndirectory = "{user.folder}/far"\n'
        f'mount = "{user.folder}/far"\n{settings}'
    )
    return server


@pytest.mark.parametrize("version", range(40, 46))
def test_requests_and_answers_fit_the_schema(user, version):
    slurmrestd = LaterSlurmrestd(user, version)
    server = serve(user, slurmrestd, 'partition = "big"\naccount = "lab"\nqos = "high"\n')
    try:
        too_long = user.run("sfit", "migrate", waiting(user, "true", "-p", "long", "-t", "61"))
        assert "it allows at most 1 h of time" in too_long.stdout
        shape = "-N1 -n2 -c2 --ntasks-per-node=2 --ntasks-per-core=1 --threads-per-core=1 --mincpus=1"
        job = waiting(user, "echo done >result", *shape.split())
        user.out("sfit", "migrate", job)
        assert user.outcome(job)["state"] == "completed" and user.read("result") == "done\n"
    finally:
        user.kill_agents()
        server.close()
    [sent] = slurmrestd.submitted
    assert (sent["memory_per_node"]["number"], sent["time_limit"]["number"], sent["tasks"]) == (100, 2, 2)
    assert user.status()["cloud"]["spent"] == pytest.approx(0.04)


def test_job_must_fit_every_partition_where_none_is_shown_as_the_default(user):
    slurmrestd = LaterSlurmrestd(user, 42)
    slurmrestd.minutes["brief"] = 30
    server = serve(user, slurmrestd)
    try:
        [checked] = json.loads(user.out("sfit", "targets", "--json"))["targets"]
        assert checked["reachable"] and "it shows no default partition" in checked["detail"]
        too_long = user.run("sfit", "migrate", waiting(user, "true", "-p", "long", "-t", "31"))
        assert too_long.returncode == 1 and "it allows at most 30 min of time" in too_long.stdout
        job = waiting(user)
        user.out("sfit", "migrate", job)
        assert user.outcome(job)["state"] == "completed" and user.read("result") == "done\n"
    finally:
        user.kill_agents()
        server.close()
    [sent] = slurmrestd.submitted
    assert "partition" not in sent
