"""`sfit report --for`, which prints limits as a workflow manager's own configuration."""
import gzip
import json
import os
import re

import pytest

from harness import REPOSITORY, hog

BENCHMARK = "s\th:m:s\tmax_rss\tmax_vms\tmax_uss\tmax_pss\tio_in\tio_out\tmean_load\tcpu_time\n"
TRACE = "task_id\thash\tnative_id\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tpeak_vmem\n"
LOG = "JobID|User|State|Submit|Start|End|Elapsed|Timelimit|ReqMem|NCPUS|NTasks|MaxRSS|Comment|SubmitLine|JobName\n"
RUN_ID = "0b0e7a52-3a5c-4f6e-9d1b-7c2f8e4a6b13"


def save(user, path, text):
    user.out("mkdir", "-p", os.path.dirname(path) or ".")
    user.write(path, text)


def benchmark(*peaks):
    return BENCHMARK + "".join(f"600.1234\t0:10:00\t{peak}\t9.00\t9.00\t9.00\t0.00\t-\t99.00\t9.00\n" for peak in peaks)


def trace(*tasks, day="2024-05-20"):
    return TRACE + "".join(
        f"{i}\tab/{i:06}\t{i}\t{name}\t{status}\t{code}\t{day} 12:41:33.456\t3h\t20m 5s\t99.0%\t{peak}\t90 GB\n"
        for i, (name, status, code, peak) in enumerate(tasks, 1)
    )


def log(*jobs):
    """Three runs of each job, which is its name, comment and sbatch command."""
    times = "2024-05-20T12:00:00|2024-05-20T12:00:00|2024-05-20T12:20:00|00:20:00|08:00:00"
    return LOG + "".join(
        f"{i}|ann|COMPLETED|{times}|16G|1|1|1000M|{comment}|{command}|{name}\n"
        for i, (name, comment, command) in enumerate(jobs * 3, 101)
    )


def config(user, manager, *arguments):
    return user.out("sfit", "report", "--for", manager, *arguments)


def selectors(text):
    return {name: int(size) for name, size in re.findall(r"withName: '(.*)' \{\n +memory = .*?(\d+)\.MB \*", text)}


def rules(text):
    return {name: int(size) for name, size in re.findall(r'^sfit_limits\("(\w+)", mem_mb=(\d+)', text, re.M)}


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["--slurm", "--cluster"])
def test_snakemake_gives_a_job_the_limits_from_its_benchmarks_and_its_second_attempt_more(user, executor):
    user.env["USER"] = user.out("id", "-un").strip()
    snakefile = "rule align:\n  output: '{sample}.done'\n  resources: mem_mb=9000, runtime=600\n"
    snakefile += "  benchmark: repeat('timing/{sample}.bwa.tsv', 3)\n"
    work = hog("$(cat {wildcards.sample})", 3)
    snakefile += '  shell: "echo ${{SLURM_JOB_ID:-}} >>jobs; ' + work + '; touch {output}"\n'
    user.write("Snakefile", snakefile)
    user.write("small", "60")
    user.out("snakemake", "--cores=1", "small.done")
    text = config(user, "snakemake", "timing")
    memory, minutes = map(int, re.search(r'sfit_limits\("align", mem_mb=(\d+), runtime=(\d+)\)', text).groups())
    assert 60 < memory < 500

    user.write("sfit.smk", text)
    user.write("Snakefile", snakefile.replace("', 3)", "', 1)") + 'include: "sfit.smk"\n')
    user.write("large", str(memory + 30))
    user.write("jobs", "")
    states = "COMPLETED) echo success;; RUNNING|PENDING|'') echo running;; *) echo failed;;"
    user.write("ended", f"#!/bin/sh\ncase $(sacct -nXP -o State -j $1) in {states} esac\n", 0o755)
    submit = "sbatch --parsable -p long --mem={resources.mem_mb} -t {resources.runtime}"
    how = ["--slurm"] if executor == "--slurm" else ["--cluster", submit, "--cluster-status", "./ended"]
    defaults = ["--default-resources", "slurm_account=test", "slurm_partition=long"]
    user.out("snakemake", "large.done", "--jobs=1", *how, *defaults)
    first, second = (user.attempts(job, "State,ReqMem,TimelimitRaw")[0] for job in user.read("jobs").split())
    assert first.endswith(f"|{memory}M|{minutes}") and not first.startswith("COMPLETED")
    assert second == f"COMPLETED|{2 * memory}M|{2 * minutes}"


def test_snakemake_takes_any_name_as_text_and_keeps_what_a_rule_reads(user):
    names = ['a"); open("ran", "w"); ("', "b\nopen('ran', 'w')", "c\\", "d{x}$ # é", "plain"]
    rows = [{"s": 60.5, "h:m:s": "0:01:00", "max_rss": 1000.5, "rule_name": name, "params": {"a": 1}} for name in names]
    user.write("all.jsonl", "".join(json.dumps(row) + "\n" for row in rows * 3))
    text = config(user, "snakemake", "all.jsonl")
    user.write("sfit.smk", text)
    user.write(
        "Snakefile",
        f"rule:\n  name: {names[2]!r}\n  output: 'odd'\n  resources: mem_mb=50000\n"
        "  shell: 'echo {resources.mem_mb} >>tried; [ $(wc -l <tried) = 3 ]; touch odd'\n"
        "rule plain:\n  output: 'forms'\n  threads: 2\n  retries: 4\n  resources: mem='90GB', mem_mb_per_cpu=45000\n"
        "  shell: 'echo {resources.mem_mb} {resources.mem} {resources.mem_mb_per_cpu} >>seen; "
        "[ $(wc -l <seen) = 5 ]; touch forms'\n"
        "rule other:\n  output: 'other'\n  resources: mem_mb=77\n  shell: 'echo {resources.mem_mb} >other'\n"
        "include: 'sfit.smk'\n",
    )
    result = user.run("snakemake", "--cores=2", "odd", "forms", "other", check=True)
    memory = rules(text)["plain"]
    assert user.read("seen") == "".join(f"{memory * n} {memory * n}MB {memory * n // 2}\n" for n in range(1, 6))
    assert (user.read("tried"), user.read("other")) == (f"{memory}\n{2 * memory}\n50000\n", "77\n")
    assert all(f"a rule {name!r}, which is not defined" in result.stderr for name in (names[0], names[1], names[3]))
    assert not (user.folder / "ran").exists()


def test_benchmarks_are_sorted_by_their_paths_and_a_doubtful_one_is_named(user):
    for sample in "a", "b", "c":
        save(user, f"benchmarks/align/{sample}.tsv", benchmark("4000.00"))
        save(user, f"benchmarks/{sample}.sort.benchmark.txt", benchmark("900.00"))
        save(user, f"benchmarks/quick/{sample}.tsv", benchmark("NA"))
    save(user, "benchmarks/qc/fastqc/a.tsv", benchmark("50.00"))
    save(user, "benchmarks/README", "Timings\n")
    save(user, "new.tsv", "s\tmax_rss\trule_name\tparams\n" + "5.00\t2000.00\tcall\t{'a': \"b\"}\n" * 3)
    result = user.run("sfit", "report", "--for=snakemake", "benchmarks/", "new.tsv", "benchmarks/align", check=True)
    limits = rules(result.stdout)
    assert limits.keys() == {"align", "sort", "call"} and limits["align"] > 4400 > limits["call"] > limits["sort"] > 990
    assert "# align\n#   memory: 3 runs used at most 3.9G" in result.stdout
    assert "# quick\n#   memory: no limit, since its use is not known for 3 of 3 runs" in result.stdout
    for note in "left out benchmarks/qc/fastqc/a.tsv: its path does not tell", "as a benchmark: benchmarks/README":
        assert note in result.stderr and note in result.stdout

    save(user, "flow/Snakefile", "rule fastqc:\n  benchmark: 'benchmarks/qc/fastqc/{sample}.tsv'\n")
    text = config(user, "snakemake", "benchmarks", "flow/Snakefile")
    assert "# fastqc\n#   memory: no limit, since it takes 3" in text and rules(text) == {}


def test_traces_give_each_process_limits_and_count_a_cached_task_once(user):
    tasks = [(f"RNA:ALIGN ({sample})", "COMPLETED", 0, "1.2 GB") for sample in "abc"]
    tasks += [("RNA:SORT (a)", "COMPLETED", 0, "300 MB"), ("RNA:SORT (b)", "COMPLETED", 0, "310 MB")]
    save(user, "info/first.txt", trace(*tasks, ("RNA:ALIGN (d)", "ABORTED", "-", "-")))
    save(user, "info/resumed.txt.gz", gzip.compress(trace(*tasks).replace("COMPLETED", "CACHED").encode()))
    text = config(user, "nextflow", "info")
    assert (
        """process {
    // RNA:ALIGN
    //   memory: 3 runs used at most 1.2G
    //   time: 3 runs used at most 20 min; a run did not finish within 20 min
    withName: 'RNA:ALIGN' {
        memory = { 2304.MB * task.attempt }
        time = { 65.m * task.attempt }
        errorStrategy = { task.attempt < 3 ? 'retry' : 'finish' }
        maxRetries = 2
    }

    // RNA:SORT
    //   memory: no limit, since it takes 3 runs that show a need, and there are 2
"""
        in text
    )
    saved = "\ufeffMy run\r\n" + user.read("info/first.txt").replace("\t", ";").replace("\n", "\r\n") + ";;;\r\n\r\n"
    assert user.out("sfit", "report", "--for", "nextflow", "-", stdin=saved) == text

    save(user, "later.txt", trace(*[(f"NEW ({i})", "COMPLETED", 0, "1 GB") for i in range(3)], day="2024-07-01"))
    assert selectors(config(user, "nextflow", "info", "later.txt", "--since=2024-06-01")).keys() == {"NEW"}


def test_log_gives_each_manager_only_its_own_jobs(user):
    jobs = [(name, "", "") for name in ("nf-RNA_QC_FASTQC_(a_(1))", "nf-MULTIQC", "nf-core-rnaseq", "align")]
    jobs += [("snakejob.bwa_map.3.sh", "", ""), ("snakejob_sort_12", "", ""), (RUN_ID, "", "")]
    jobs += [(RUN_ID, "rule_call_wildcards_a_b", ""), (RUN_ID, "", "sbatch --comment 'rule_plot' --wrap=x")]
    user.write("jobs.sacct", log(*jobs))
    assert selectors(config(user, "nextflow", "jobs.sacct")).keys() == {"RNA[_:]QC[_:]FASTQC", "MULTIQC"}
    assert "memory = { task.attempt < 3 ? 1792.MB * task.attempt : 16384.MB }" in config(user, "nextflow", "jobs.sacct")
    text = config(user, "snakemake", "jobs.sacct", "jobs.sacct")
    assert rules(text).keys() == {"bwa_map", "sort", "call", "plot"}
    assert "left out 3 jobs whose rule is not on record" in text and "3 runs used at most 1000M, with any page" in text
    assert "page cache" not in config(user, "snakemake", "jobs.sacct", "--no-page-cache")

    user.write("trace.txt", trace(("RNA:QC:FASTQC (z)", "COMPLETED", 0, "9 GB")))
    limits = selectors(config(user, "nextflow", "trace.txt", "jobs.sacct"))
    assert limits.keys() == {"RNA:QC:FASTQC", "MULTIQC"} and limits["RNA:QC:FASTQC"] > 9 * 1024

    user.write("site.sacct", log(*jobs).replace("|ann|", "|bob|", 1))
    assert "no job of yours" in user.run("sfit", "report", "--for=nextflow", "site.sacct").stderr
    assert len(selectors(config(user, "nextflow", "site.sacct", "--all-users"))) == 2


def test_log_that_is_one_long_line_of_json_is_not_taken_for_benchmarks(user):
    dump = json.loads(gzip.decompress((REPOSITORY / "tests/data/sacct-json/24.11.json.gz").read_bytes()))
    for job in dump["jobs"]:
        job["name"], job["comment"]["job"] = RUN_ID, "rule_align"
    user.write("jobs.json", json.dumps(dump | {"warnings": ["x" * 2_000_000]}))
    assert "\n# align\n" in config(user, "snakemake", "jobs.json", "--all-users")


def test_history_has_the_rules_of_jobs_that_went_through_the_wrapper(user):
    process = f"FLOW:{user.name.upper()}"
    user.write(".command.run", f"#!/bin/bash\n### name: '{process} (a)'\n{hog(200, 5)}\n")
    user.write("job.sh", f"#!/bin/bash\n{hog(200, 5)}\n")
    for _ in range(3):
        user.submit("--mem=2000", "-t8", f"-Jnf-{process.replace(':', '_')}_(a)", ".command.run")
        user.submit("--mem=2000", "-t8", f"-J{RUN_ID}", f"--comment=rule_{user.name}_wildcards_a", "job.sh")
    for job in user.jobs:
        user.wait_for_state(job, "COMPLETED")
    nextflow, snakemake = config(user, "nextflow"), config(user, "snakemake")
    assert 220 < selectors(nextflow)[process] < 500 and 220 < rules(snakemake)[user.name] < 500
    assert user.name not in nextflow and user.name.upper() not in snakemake
    # Their partition allows ten minutes.
    assert re.search(rf'"{user.name}", mem_mb=\d+, last_mem_mb=2000, runtime=\d+, longest=10\)', snakemake)
    assert re.search(rf"'{process}' {{\n.*\n.*Math.min\(\d+ \* task.attempt, 10\)", nextflow)


def test_bad_input_is_named_and_prints_no_configuration(user):
    save(user, "benchmarks/align/a.tsv", benchmark("lots"))
    user.write("trace.txt", trace(("A", "COMPLETED", 0, "1 GB")))
    user.write("wide.txt", user.read("trace.txt").encode("utf-16"))
    user.write("jobs.sacct", log(("align", "", "")))
    for arguments, status, message in [
        ("--for snakemake benchmarks", 1, 'benchmarks/align/a.tsv:2: cannot read max_rss "lots"'),
        ("--for snakemake trace.txt", 1, "trace.txt is no benchmark of Snakemake's"),
        ("--for nextflow benchmarks/align/a.tsv", 1, "is no trace of Nextflow's"),
        ("--for nextflow wide.txt", 1, "UTF-16"),
        ("--for nextflow missing", 1, "cannot read missing"),
        ("--for nextflow jobs.sacct", 1, "found no run of a Nextflow process in jobs.sacct"),
        ("--for cromwell", 2, "nextflow"),
        ("--for nextflow --json", 2, "excludes"),
        ("--for nextflow --by user", 2, "excludes"),
        ("jobs.sacct trace.txt", 2, "only --for takes more than one"),
    ]:
        result = user.run("sfit", "report", *arguments.split())
        assert (result.returncode, result.stdout) == (status, "") and message in result.stderr, arguments
