"""Cuts a slurmrestd specification down to the names and types of what sfit sends and reads.

    slurmrestd -s slurmctld,slurmdbd -d v0.0.42 --generate-openapi-spec | python3 extract.py 42 >v0.0.42.json

The files here come from SchedMD's Slurm 24.11.5 (0.0.40, 0.0.41) and 26.05.5 (0.0.42 to 0.0.45).
"""
import json
import sys

ERRORS = {"errors": None}
JOB = dict.fromkeys(["job_id", "name", "job_state", "state_reason", "start_time", "end_time"])
WANTED = {
    "post /slurm/{}/job/submit": {"job_id": None},
    "get /slurm/{}/job/{{job_id}}": {"jobs": JOB},
    "delete /slurm/{}/job/{{job_id}}": {},
    "get /slurm/{}/jobs/": {"jobs": JOB},
    "get /slurm/{}/partitions/": {"partitions": {"name": None, "maximums": {"time": None}}},
    "get /slurm/{}/nodes/": {"nodes": dict.fromkeys(["partitions", "real_memory", "cpus"])},
    "get /slurmdb/{}/job/{{job_id}}": {"jobs": {"name": None, "state": None, "time": {"start": None, "end": None}}},
}


def cut(specification, schema, wanted):
    while "$ref" in schema:
        schema = specification["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    kept = {"type": schema["type"]} if "type" in schema else {}
    if "items" in schema:
        kept["items"] = cut(specification, schema["items"], wanted)
    if "properties" in schema:
        names = schema["properties"] if wanted is None else wanted
        kept["properties"] = {
            name: cut(specification, schema["properties"][name], wanted and wanted[name]) for name in names
        }
        kept["additionalProperties"] = False
    return kept


def main():
    specification = json.load(sys.stdin)
    operations = {}
    for template, wanted in WANTED.items():
        name = template.format(f"v0.0.{sys.argv[1]}")
        method, path = name.split()
        operation = specification["paths"][path][method]
        answer = operation["responses"]["200"]["content"]["application/json"]["schema"]
        operations[name] = {"answer": cut(specification, answer, wanted | ERRORS)}
        if method == "post":
            request = operation["requestBody"]["content"]["application/json"]["schema"]
            operations[name]["request"] = cut(specification, request, {"job": None})
    print(json.dumps(operations, separators=(",", ":")))


if __name__ == "__main__":
    main()
