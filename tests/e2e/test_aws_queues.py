"""AWS Batch's kinds of queue and image: each works, or is declined by name."""
import pytest

from aws_rules import Refusal, check_definition, check_submission, needs_of
from aws_stand_in import Aws
from harness import wait_for
from targets import waiting

ROLE = 'execution_role = "arn:aws:iam::123456789012:role/start"'


@pytest.fixture
def batch(user, make_target):
    return make_target("aws-batch", user)


def completes_there(user, *arguments):
    job = waiting(user, "echo done >result", *arguments)
    user.out("sfit", "migrate", job)
    entry = user.outcome(job)
    assert (entry["state"], entry["target"]) == ("completed", "far"), user.why(job)
    assert user.read("result") == "done\n"


def declined(user, *arguments, sfit=""):
    job = waiting(user, "true", *arguments, sfit=sfit)
    result = user.run("sfit", "migrate", job)
    assert result.returncode == 1 and user.show(job)["JobState"] == "PENDING"
    return " ".join(result.stdout.split())


def resources(cpus, mebibytes, **more):
    amounts = {"VCPU": cpus, "MEMORY": mebibytes} | more
    return [{"type": kind, "value": str(amount)} for kind, amount in amounts.items()]


def test_fair_share_queue_gets_a_share_and_a_priority(user, batch):
    batch.aws.queue["schedulingPolicyArn"] = "arn:policy"
    assert "has a fair-share policy, so the target needs a share" in declined(user)
    batch.configure('share = "lab"\nscheduling_priority = 7')
    completes_there(user)
    [sent] = batch.aws.submissions
    assert (sent["shareIdentifier"], sent["schedulingPriorityOverride"]) == ("lab", 7)


def test_fifo_queue_is_sent_no_share_and_needs_no_leave_to_see_its_machines(user, batch):
    batch.aws.denied.add("describecomputeenvironments")
    batch.configure('share = "lab"')
    completes_there(user)
    assert not {"shareIdentifier", "schedulingPriorityOverride"} & set(batch.aws.submissions[0])


@pytest.mark.parametrize("may_see_machines", [True, False])
def test_fargate_job_gets_its_platform_its_role_and_a_size_that_exists(user, batch, may_see_machines):
    batch.aws.environment["computeResources"]["type"] = "FARGATE_SPOT"
    if not may_see_machines:
        batch.aws.denied.add("describecomputeenvironments")
    batch.configure(f"{ROLE}\npublic_ip = true")
    completes_there(user, "-c3")
    [definition] = batch.aws.definitions.values()
    assert definition["containerProperties"]["networkConfiguration"] == {"assignPublicIp": "ENABLED"}
    assert needs_of(batch.aws.submissions[0]["containerOverrides"]) == {"VCPU": 4, "MEMORY": 8192}


def test_queue_that_the_settings_or_the_job_do_not_suit_is_declined_by_name(user, batch):
    batch.configure(ROLE)
    assert "does not run on Fargate, so the target takes no execution_role" in declined(user)
    batch.aws.environment["computeResources"]["type"] = "FARGATE"
    assert batch.checkup() == (True, "eu-west-1, Fargate")
    assert "Fargate gives a job at most 16 CPUs and 120G of memory" in declined(user, "-c17")
    assert "at most 16 CPUs and 120G" in declined(user, "-p", "bigmem", "--mem=121G")
    batch.configure()
    assert "runs on Fargate, so the target needs an execution_role" in declined(user)
    batch.aws.environment["containerOrchestrationType"] = "EKS"
    assert "runs on EKS" in declined(user)
    assert batch.jobs() == []


def test_own_definition_serves_on_fargate_but_a_jobs_own_image_stays_at_home(user, batch):
    batch.aws.environment["computeResources"]["type"] = "FARGATE"
    container = {"image": "mine", "executionRoleArn": "arn", "resourceRequirements": resources(0.25, 512)}
    own = {"jobDefinitionName": "own", "platformCapabilities": ["FARGATE"], "containerProperties": container}
    batch.aws.registerjobdefinition(own)
    batch.settings = batch.settings.replace('image = "example/tools:1"', 'job_definition = "own"')
    batch.configure()
    completes_there(user)
    job = waiting(user, sfit="image=other")
    user.out("sfit", "migrate", job)
    wait_for(lambda: "needs an execution_role" in user.why(job), lambda: user.why(job))
    assert user.show(job)["JobState"] == "PENDING" and batch.jobs() == ["COMPLETED"]


def test_image_whose_entrypoint_runs_its_arguments_works(user, batch):
    batch.aws.entrypoints["example/tools:1"] = ["sh", "-c", 'exec "$@"', "entrypoint"]
    completes_there(user)


@pytest.mark.parametrize("entrypoint", ["true", "false", "sh -c", "sh -c sleep\t300"])
def test_entrypoint_that_drops_the_command_is_named_and_the_job_runs_at_home(user, batch, entrypoint):
    def start_long_ago():
        for each in batch.aws.jobs.values():
            each["timeout"] = {"attemptDurationSeconds": 7200}
            each["startedAt"] -= 3600 * 1000

    batch.aws.entrypoints["example/tools:1"] = entrypoint.split(" ")
    if "sleep" in entrypoint:
        batch.server.faults = [("submitjob", start_long_ago)]
    job = waiting(user)
    user.out("sfit", "migrate", job)
    entry = user.outcome(job)
    assert (entry["state"], entry["target"]) == ("completed", None), user.why(job)
    assert "ENTRYPOINT must run its arguments" in " ".join(user.why(job).split())
    assert user.read("result") == "done\n" and len(batch.jobs()) == 1
    batch.wait_until_tidy()


def test_image_of_the_aws_client_is_declined_before_anything_is_sent(user, batch):
    assert "has aws as its ENTRYPOINT" in declined(user, sfit="image=amazon/aws-cli:2.15.0")
    assert not [request for request in batch.server.requests if "PUT" in request or "submitjob" in request]


def test_listing_that_never_ends_is_given_up(batch):
    batch.aws.paged = lambda request, name, items: {name: [], "nextToken": "more"}
    assert batch.checkup() == (False, "batch sent a listing that does not end")


@pytest.mark.parametrize(
    "part, change, message",
    [
        ("job", {"shareIdentifier": "lab"}, "takes no shareIdentifier"),
        ("queue", {"schedulingPolicyArn": "arn"}, "needs a valid shareIdentifier"),
        ("queue", {"state": "DISABLED"}, "disabled"),
        ("job", {"jobName": "-job"}, "name is not valid"),
        ("job", {"timeout": {"attemptDurationSeconds": 59}}, "at least 60"),
        ("job", {"containerOverrides": {"command": ["sh", ""]}}, "empty string"),
        ("job", {"containerOverrides": {"resourceRequirements": resources(3, 8192)}}, "no such size"),
        ("job", {"containerOverrides": {"resourceRequirements": resources(1, 2048, GPU=1)}}, "no GPUs"),
        ("container", {"executionRoleArn": ""}, "needs an executionRoleArn"),
        ("definition", {"platformCapabilities": ["EC2"]}, "cannot run the definition's platform"),
    ],
)
def test_stand_in_refuses_what_batch_would(part, change, message):
    aws = Aws(None, None)
    aws.environment["computeResources"]["type"] = "FARGATE"
    container = {"image": "tools", "executionRoleArn": "arn", "resourceRequirements": resources(1, 2048)}
    definition = {"jobDefinitionName": "own", "platformCapabilities": ["FARGATE"], "containerProperties": container}
    job = {"jobName": "job", "jobQueue": "queue", "timeout": {"attemptDurationSeconds": 60}}

    def check():
        check_definition(definition)
        check_submission(job, definition, aws.queue, aws.environment)

    check()
    {"job": job, "queue": aws.queue, "container": container, "definition": definition}[part].update(change)
    with pytest.raises(Refusal, match=message):
        check()
