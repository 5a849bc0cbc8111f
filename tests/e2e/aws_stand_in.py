"""AWS Batch and S3, as far as sfit uses them. Jobs really run, as processes under their limits.

botocore is the judge of each signature, and of the shape of each Batch request and answer. aws_rules has what
else Batch refuses.
"""
import hashlib
import json
import os
import pathlib
import re
import signal
import subprocess
import threading
import time
import urllib.parse
import uuid
from xml.etree import ElementTree

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import botocore.session
import botocore.validate

from aws_rules import Refusal, check_definition, check_submission, require
from harness import IDENTITY

REGION = "eu-west-1"
PAGE = 2
SESSION = botocore.session.Session()
BATCH, S3 = SESSION.get_service_model("batch"), SESSION.get_service_model("s3")
BATCH_OPERATIONS = {BATCH.operation_model(name).http["requestUri"]: name for name in BATCH.operation_names}


def check_shape(value, shape):
    report = botocore.validate.ParamValidator().validate(value, shape)
    assert not report.has_errors(), report.generate_report()


def xml(root, *children):
    def element(name, content):
        inner = content if isinstance(content, (str, int)) else "".join(element(*child) for child in content)
        return f"<{name}>{inner}</{name}>"

    return 200, {}, element(root, children).encode()


def resident_mebibytes(session):
    pages = 0
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        try:
            name, _, rest = (process / "stat").read_text().rpartition(") ")
        except OSError:
            continue
        # The AWS client alone is larger than the tests' jobs.
        if int(rest.split()[3]) == session and not name.endswith("(aws"):
            pages += int(rest.split()[21])
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20


class Aws:
    def __init__(self, folder, ca_file):
        self.folder, self.ca_file = folder, ca_file
        self.secrets = {"ROLEKEY": "role-secret"}
        self.tokens = {}  # of the keys that are temporary
        self.expired = set()
        self.denied = set()  # Batch's actions that the user's policy lacks
        self.refusals = []
        self.queue = {
            "jobQueueName": "queue",
            "jobQueueArn": "arn",
            "state": "ENABLED",
            "priority": 1,
            "computeEnvironmentOrder": [{"order": 1, "computeEnvironment": "arn:machines"}],
        }
        self.environment = {
            "computeEnvironmentName": "machines",
            "computeEnvironmentArn": "arn:machines",
            "containerOrchestrationType": "ECS",
            "computeResources": {"type": "EC2", "maxvCpus": 64, "subnets": []},
        }
        self.entrypoints = {}  # by image
        self.submissions = []
        self.signers = set()
        self.objects, self.uploads, self.definitions, self.jobs = {}, {}, {}, {}
        self.threads = []
        self.largest_body = 0

    def answer(self, method, target, headers, body):
        url = urllib.parse.urlsplit(target)
        service = "batch" if url.path.startswith("/v1/") else "s3"
        try:
            self.check_signature(service, method, target, headers, body)
            return self.act(service, method, url, headers, body)
        except Refusal as refusal:
            if refusal.code == "ClientException":
                self.refusals.append(str(refusal))
            if service == "s3":
                return refusal.status, {}, xml("Error", ("Code", refusal.code), ("Message", str(refusal)))[2]
            return refusal.status, {"x-amzn-ErrorType": refusal.code}, json.dumps({"message": str(refusal)}).encode()

    def act(self, service, method, url, headers, body):
        if service == "s3":
            self.largest_body = max(self.largest_body, len(body))
            query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
            return self.s3(method, urllib.parse.unquote(url.path), query, headers, body)
        operation = BATCH.operation_model(BATCH_OPERATIONS[url.path])
        assert method == operation.http["method"]
        require(url.path[4:] not in self.denied, "not authorized", 403, "AccessDeniedException")
        check_shape(request := json.loads(body), operation.input_shape)
        check_shape(reply := getattr(self, url.path[4:])(request), operation.output_shape)
        return 200, {}, json.dumps(reply).encode()

    def check_signature(self, service, method, target, headers, body):
        key, scope, names, signature = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)", headers["Authorization"]
        ).groups()
        require(key in self.secrets, "there is no such key", 403, "InvalidAccessKeyId")
        names = names.split(";")
        assert "host" in names and all(name.lower() in names for name in headers if name.lower().startswith("x-amz"))
        request = botocore.awsrequest.AWSRequest(method, f"https://{headers['Host']}{target}", data=body)
        for name in names:
            request.headers[name] = headers[name]
        request.context["timestamp"] = headers["x-amz-date"]
        signer = (botocore.auth.S3SigV4Auth if service == "s3" else botocore.auth.SigV4Auth)(
            botocore.credentials.Credentials(key, self.secrets[key]), service, REGION
        )
        assert scope == signer.credential_scope(request)
        assert signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        if service == "s3":
            assert headers["x-amz-content-sha256"] in (hashlib.sha256(body).hexdigest(), "UNSIGNED-PAYLOAD")
        token = headers.get("x-amz-security-token")
        status = 400 if service == "s3" else 403
        require(token == self.tokens.get(key, token), "the token is not the key's", status, "InvalidToken")
        require(key not in self.expired, f"expired: {token}", status, "ExpiredToken")
        self.signers.add(key)

    @staticmethod
    def check_query(operation, query):
        model = S3.operation_model(operation)
        known = {shape.serialization.get("name") for shape in model.input_shape.members.values()}
        fixed = dict(urllib.parse.parse_qsl(model.http["requestUri"].partition("?")[2], keep_blank_values=True))
        assert fixed.items() <= query.items() and set(query) <= known | set(fixed)

    def s3(self, method, path, query, headers, body):
        _, bucket, *rest = path.split("/", 2)
        require(bucket == "bucket", "there is no such bucket", 404, "NoSuchBucket")
        key = "".join(rest)
        require(len(key.encode()) <= 1024, "the key is too long", 400, "KeyTooLongError")
        if not key:
            return self.list_uploads(query) if "uploads" in query else self.list_objects(query)
        if "uploads" in query or "uploadId" in query:
            return self.multipart(method, key, query, body)
        if method == "PUT":
            self.objects[key] = body
            return 200, {"ETag": '"0"'}, b""
        if method == "DELETE":
            self.objects.pop(key, None)
            return 204, {}, b""
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", "bytes=0-")).groups()
        require(key in self.objects, "there is no such key", 404, "NoSuchKey")
        content = self.objects[key][int(first) : int(last or 1 << 40) + 1]
        require(content or "Range" not in headers, "the range is past the end", 416, "InvalidRange")
        return 206 if "Range" in headers else 200, {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}, content

    def list_objects(self, query):
        self.check_query("ListObjectsV2", query)
        after = bytes.fromhex(query.get("continuation-token", "").removeprefix("+/")).decode()
        keys = [key for key in sorted(self.objects) if key.startswith(query["prefix"]) and key > after]
        entries = [
            [
                ("Key", urllib.parse.quote_plus(key, "/")),
                ("Size", len(self.objects[key])),
                ("LastModified", "2026-01-01T00:00:00Z"),
            ]
            for key in keys[:PAGE]
        ]
        more = (
            [("IsTruncated", "true"), ("NextContinuationToken", "+/" + keys[PAGE - 1].encode().hex())]
            if keys[PAGE:]
            else []
        )
        return xml("ListBucketResult", ("EncodingType", "url"), *more, *(("Contents", entry) for entry in entries))

    def list_uploads(self, query):
        self.check_query("ListMultipartUploads", query)
        found = [(name, key) for name, (key, _) in self.uploads.items() if key.startswith(query["prefix"])]
        entries = [("Upload", [("Key", urllib.parse.quote_plus(key, "/")), ("UploadId", name)]) for name, key in found]
        return xml("ListMultipartUploadsResult", *entries)

    def multipart(self, method, key, query, body):
        if "uploads" in query:
            self.check_query("CreateMultipartUpload", query)
            name = f"{uuid.uuid4()}+/"
            self.uploads[name] = (key, {})
            return xml("InitiateMultipartUploadResult", ("UploadId", name))
        require(query["uploadId"] in self.uploads, "there is no such upload", 404, "NoSuchUpload")
        if method == "PUT":
            self.check_query("UploadPart", query)
            require(1 <= int(query["partNumber"]) <= 10000, "there are at most 10,000 parts", 400, "InvalidArgument")
            self.uploads[query["uploadId"]][1][query["partNumber"]] = body
            return 200, {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}, b""
        _, parts = self.uploads.pop(query["uploadId"])
        if method == "DELETE":
            return 204, {}, b""
        listed = [
            (parts[part.findtext("{*}PartNumber")], part.findtext("{*}ETag")) for part in ElementTree.fromstring(body)
        ]
        assert all(hashlib.md5(data).hexdigest() in etag for data, etag in listed)
        assert all(len(data) >= 5 << 20 for data, _ in listed[:-1])
        self.objects[key] = b"".join(data for data, _ in listed)
        return xml("CompleteMultipartUploadResult", ("ETag", "0"))

    @staticmethod
    def paged(request, name, items):
        """AWS may send an empty page before a full one."""
        return {name: items} if request.get("nextToken") == "more" else {name: [], "nextToken": "more"}

    def describejobqueues(self, request):
        return self.paged(request, "jobQueues", [self.queue] if request["jobQueues"] == ["queue"] else [])

    def describecomputeenvironments(self, request):
        assert request["computeEnvironments"] == [self.environment["computeEnvironmentArn"]]
        return self.paged(request, "computeEnvironments", [self.environment])

    def registerjobdefinition(self, request):
        check_definition(request)
        assert request["jobDefinitionName"] not in self.definitions
        self.definitions[request["jobDefinitionName"]] = request
        return {"jobDefinitionName": request["jobDefinitionName"], "jobDefinitionArn": "arn", "revision": 1}

    def describejobdefinitions(self, request):
        name = request["jobDefinitionName"]
        definition = {"jobDefinitionName": name, "jobDefinitionArn": "arn", "revision": 1, "type": "container"}
        return self.paged(request, "jobDefinitions", [definition] if name in self.definitions else [])

    def submitjob(self, request):
        check_submission(request, self.definitions.get(request["jobDefinition"]), self.queue, self.environment)
        assert request["retryStrategy"] == {"attempts": 1}
        self.submissions.append(request)
        job = {name: request[name] for name in ("jobName", "jobQueue", "jobDefinition", "timeout")}
        job |= {"jobId": str(uuid.uuid4()), "status": "RUNNING", "startedAt": int(time.time() * 1000)}
        self.jobs[job["jobId"]] = job | {"container": request["containerOverrides"]}
        self.threads.append(threading.Thread(target=self.run, args=[self.jobs[job["jobId"]]]))
        self.threads[-1].start()
        return {"jobId": job["jobId"], "jobName": job["jobName"]}

    def run(self, job):
        container = job["container"]
        memory = next(int(need["value"]) for need in container["resourceRequirements"] if need["type"] == "MEMORY")
        env = {
            "PATH": "/usr/bin:/bin",
            "TMPDIR": str(self.folder),
            "HOME": str(self.folder),
            "AWS_BATCH_JOB_ID": job["jobId"],
        }
        env |= {
            "AWS_ACCESS_KEY_ID": "ROLEKEY",
            "AWS_SECRET_ACCESS_KEY": "role-secret",
            "AWS_CA_BUNDLE": str(self.ca_file),
        }
        env |= {variable["name"]: variable["value"] for variable in container["environment"]}
        assert env["AWS_EC2_METADATA_DISABLED"] == "true"
        image = self.definitions[job["jobDefinition"]]["containerProperties"]["image"]
        command = self.entrypoints.get(image, []) + container["command"]
        process = subprocess.Popen(
            command, env=env, cwd="/", stdin=subprocess.DEVNULL, start_new_session=True, **IDENTITY
        )
        while process.poll() is None:
            if time.time() > job["startedAt"] / 1000 + job["timeout"]["attemptDurationSeconds"]:
                job["statusReason"] = "Job attempt duration exceeded timeout"
            if resident_mebibytes(process.pid) > memory:
                container["reason"] = "OutOfMemoryError: Container killed due to memory usage"
            if "reason" in container or "statusReason" in job:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            time.sleep(0.3)
        job |= {"status": "FAILED" if process.returncode else "SUCCEEDED", "stoppedAt": int(time.time() * 1000)}

    def describejobs(self, request):
        return {"jobs": [self.jobs[name] for name in request["jobs"] if name in self.jobs]}

    def listjobs(self, request):
        [name] = next(entry["values"] for entry in request["filters"] if entry["name"] == "JOB_NAME")
        found = [{"jobId": job["jobId"], "jobName": name} for job in self.jobs.values() if job["jobName"] == name]
        return self.paged(request, "jobSummaryList", found)

    def terminatejob(self, request):
        if self.jobs[request["jobId"]]["status"] == "RUNNING":
            self.jobs[request["jobId"]]["statusReason"] = request["reason"]
        return {}

    def close(self):
        for name in self.jobs:
            self.terminatejob({"jobId": name, "reason": "the test is over"})
        for thread in self.threads:
            thread.join()
