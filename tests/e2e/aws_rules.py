"""What AWS Batch refuses beyond the shape of a request, by its API reference. The messages are not AWS's words."""
import re

FARGATE_MEBIBYTES = {
    0.25: [512, 1024, 2048],
    0.5: range(1024, 4097, 1024),
    1: range(2048, 8193, 1024),
    2: range(4096, 16385, 1024),
    4: range(8192, 30721, 1024),
    8: range(16384, 61441, 4096),
    16: range(32768, 122881, 8192),
}


class Refusal(Exception):
    def __init__(self, message, status=400, code="ClientException"):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, message, *answer):
    if not condition:
        raise Refusal(message, *answer)


def needs_of(container):
    return {need["type"]: float(need["value"]) for need in container.get("resourceRequirements", [])}


def on_fargate(definition):
    return definition.get("platformCapabilities") == ["FARGATE"]


def check_name(name):
    require(re.fullmatch(r"[A-Za-z0-9][\w-]{0,127}", name, re.ASCII), "the name is not valid")


def check_needs(needs, fargate):
    require({"VCPU", "MEMORY"} <= set(needs), "VCPU and MEMORY are required")
    if fargate:
        require("GPU" not in needs, "Fargate has no GPUs")
        require(needs["MEMORY"] in FARGATE_MEBIBYTES.get(needs["VCPU"], []), "Fargate has no such size")
    else:
        require(needs["VCPU"] >= 1 and needs["MEMORY"] >= 4, "a job needs at least 1 vCPU and 4 MiB")


def check_definition(definition):
    container = definition["containerProperties"]
    check_name(definition["jobDefinitionName"])
    require(re.fullmatch(r"[\w:./#@-]{1,255}", container.get("image", ""), re.ASCII), "the image is not valid")
    check_needs(needs_of(container), on_fargate(definition))
    if on_fargate(definition):
        require(container.get("executionRoleArn"), "Fargate needs an executionRoleArn")
    else:
        require(not {"networkConfiguration", "fargatePlatformConfiguration"} & set(container), "only for Fargate")


def check_submission(job, definition, queue, environment):
    """`definition` is None if there is none of the job's name."""
    overrides = job.get("containerOverrides", {})
    check_name(job["jobName"])
    require(job["jobQueue"] == queue["jobQueueName"], "there is no such queue")
    require(queue["state"] == "ENABLED", "the queue is disabled")
    require(definition, "there is no such job definition")
    require(environment["containerOrchestrationType"] != "EKS", "a job on EKS takes no containerOverrides")
    fargate = environment["computeResources"]["type"].startswith("FARGATE")
    require(on_fargate(definition) == fargate, "the queue cannot run the definition's platform")
    check_needs(needs_of(definition["containerProperties"]) | needs_of(overrides), fargate)
    if "schedulingPolicyArn" in queue:
        share = job.get("shareIdentifier", "")
        priority = job.get("schedulingPriorityOverride", definition.get("schedulingPriority"))
        require(re.fullmatch(r"[A-Za-z0-9]{1,255}\*?", share), "a fair-share queue needs a valid shareIdentifier")
        require(priority in range(10000), "a fair-share queue needs a scheduling priority")
    else:
        require("shareIdentifier" not in job, "a FIFO queue takes no shareIdentifier")
    require(job["timeout"]["attemptDurationSeconds"] >= 60, "the timeout is at least 60 seconds")
    require("" not in overrides.get("command", []), "the command has an empty string")
    names = [variable["name"] for variable in overrides.get("environment", [])]
    require(not any(name.startswith("AWS_BATCH") for name in names), "AWS_BATCH variables are reserved")
