"""A target of each kind, set up for one account."""
import json
import os
import pathlib

from aws_stand_in import REGION, Aws
from far_side import Server, Slurmrestd, Sshd, certificate, far_cluster
from harness import Account, wait_for


def waiting(user, body="echo done >result", *arguments, sfit="output=result"):
    """A job that is pending at home, and so can be moved by hand at once."""
    return user.submit(*arguments, user.script(body, "--mem=100M -t 2 --begin=now+1hour", sfit=f"retry {sfit}"))


class Target:
    secrets = ()
    server = None

    def __init__(self, user):
        self.user = user
        self.parts = []

    def own(self, part):
        self.parts.append(part)
        return part

    def configure(self, extra="", budget=50, cloud=""):
        self.user.configure(
            f'[cloud]\nmonthly_budget = {budget}\n{cloud}\n[[cloud.target]]\nname = "far"\nkind = "{self.kind}"\n'
            f"price_per_core_hour = 3.6\n{self.settings}\n{extra}"
        )

    def checkup(self, **options):
        """What `sfit targets` says of it: whether it can be used, and the detail."""
        entry = json.loads(self.user.run("sfit", "targets", "--json", **options).stdout)["targets"][0]
        return entry["reachable"], entry["detail"]

    def wait_until_tidy(self):
        wait_for(lambda: not self.leftovers(), lambda: f"{self.leftovers()} to go", 40)
        assert not [path for path in self.user.folder.glob(".sfit*")]

    def check_secrets(self):
        """They are in no state file, and on no command line."""
        commands = pathlib.Path("/proc").glob("[0-9]*/cmdline")
        for path in [*self.user.state.rglob("*"), *commands]:
            try:
                content = path.read_bytes()
            except OSError:
                continue
            assert not any(secret.encode() in content for secret in self.secrets), path

    def close(self):
        self.user.kill_agents()
        for part in reversed(self.parts):
            part.close()


class PartitionTarget(Target):
    kind = "partition"
    settings = 'partition = "bigmem"'

    def leftovers(self):
        return []


class FarSlurm(Target):
    def __init__(self, user):
        super().__init__(user)
        self.far = self.own(Account(far_cluster()))
        self.directory = self.far.folder / "sfit-jobs"

    def jobs(self):
        """The state of each job that was ever submitted there for this account."""
        rows = self.far.out("squeue", "-h", "-t", "all", "-S", "i", "-o", "%i %T %Z").splitlines()
        mine = [row.split() for row in rows if str(self.directory) in row]
        self.far.jobs = [row[0] for row in mine]
        return [row[1] for row in mine]

    def leftovers(self):
        return list(self.directory.glob("*"))


class SshTarget(FarSlurm):
    kind = "ssh"

    def __init__(self, user):
        super().__init__(user)
        self.sshd = self.own(Sshd(user, self.far))
        self.settings = self.sshd.settings

    def shim(self, program, body):
        self.far.write(
            f"shims/{program}", f"#!/bin/bash\nreal=/usr/bin/{program}\nhere={self.far.folder}\n{body}\n", 0o755
        )


class RestTarget(FarSlurm):
    kind = "slurmrestd"

    def __init__(self, user):
        super().__init__(user)
        self.keys = certificate(user)
        self.server = self.own(Server(self.own(Slurmrestd(self.far)).answer, self.keys))
        self.secrets = [self.token()]
        user.env["SFIT_JWT"] = self.secrets[0]
        self.settings = (
            f'url = "{self.server.url}"\nca_file = "{self.keys[0]}"\nuser = "{user.out("id", "-un").strip()}"\n'
            f'directory = "{self.directory}"\nmount = "{self.directory}"\n'
        )

    def token(self, lifespan=3000):
        return self.far.out("scontrol", "token", f"lifespan={lifespan}").strip().removeprefix("SLURM_JWT=")


class AwsTarget(Target):
    kind = "aws-batch"

    def __init__(self, user):
        super().__init__(user)
        keys = certificate(user)
        self.aws = Aws(user.mkdir("containers"), keys[0])
        self.server = self.own(Server(self.aws.answer, keys))
        self.own(self.aws)
        self.secrets = [os.urandom(20).hex(), os.urandom(20).hex()]
        self.aws.secrets["USERKEY"] = self.secrets[0]
        self.aws.tokens["USERKEY"] = self.secrets[1]
        user.env |= {"AWS_ACCESS_KEY_ID": "USERKEY", "AWS_SECRET_ACCESS_KEY": self.secrets[0]}
        user.env |= {"AWS_SESSION_TOKEN": self.secrets[1], "AWS_REGION": REGION, "AWS_CA_BUNDLE": str(keys[0])}
        self.settings = (
            f'url = "{self.server.url}"\ns3_url = "{self.server.url}"\nqueue = "queue"\nbucket = "bucket/jobs"\n'
            'image = "example/tools:1"\n'
        )

    def jobs(self):
        names = {"SUCCEEDED": "COMPLETED"}
        return [
            "CANCELLED" if "cancelled" in job.get("statusReason", "") else names.get(job["status"], job["status"])
            for job in self.aws.jobs.values()
        ]

    def leftovers(self):
        return [*self.aws.objects, *self.aws.uploads]

    def close(self):
        super().close()
        assert not self.aws.refusals


KINDS = {kind.kind: kind for kind in (PartitionTarget, SshTarget, RestTarget, AwsTarget)}
