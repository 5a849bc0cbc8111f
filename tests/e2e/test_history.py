"""sfit import and sfit sync."""
import gzip
import re

from harness import hog, wait_for

SACCT = """JobID|User|JobName|State|Submit|Start|Elapsed|Timelimit|NCPUS|ReqMem|MaxRSS
11|ada|{name}|COMPLETED|2026-01-05T10:00:00|2026-01-05T10:00:05|00:04:00|00:08:00|1|2Gn|
11.batch||batch|COMPLETED|2026-01-05T10:00:05|2026-01-05T10:00:05|00:04:00||1|2Gn|921600K
12|ada|{name}|RUNNING|2026-01-05T11:00:00|2026-01-05T11:00:05|00:01:00|00:08:00|1|2Gn|
"""
SWF = (
    "; Version: 2.2\n1 0 5 100 4 -1 2048 4 600 4096 1 7 1 3 1 -1 -1 -1\n2 9 5 600 4 -1 -1 4 600 -1 0 8 1 3 1 -1 -1 -1\n"
)


def test_import_tells_formats_apart_by_content_and_is_idempotent(user):
    user.write("a.swf", gzip.compress(SACCT.format(name=user.name).encode()))
    user.write("b.gz", SWF)
    assert user.out("sfit", "import", "a.swf", "b.gz").splitlines() == [
        "a.swf: 1 job, 1 new; left out 1 that had not run or not ended",
        "b.gz: 2 jobs, 2 new; 2 users, and 0 of the jobs are yours",
    ]
    assert re.findall(r"(\d+) new", user.out("sfit", "import", "a.swf", "b.gz")) == ["0", "0"]
    user.script("true", "--mem=500")
    assert user.explain("job.sh")["added_options"] == []  # the peak may be page cache
    user.out("sfit", "import", "--no-page-cache", "a.swf")
    assert user.explain("job.sh")["notes"][0].endswith("(job 11 needed 900M)")


def test_import_names_what_is_wrong(user):
    user.write("bad", SACCT.replace("00:01:00", "soon"))
    result = user.run("sfit", "import", "bad")
    assert result.returncode == 0
    assert 'bad:4: column Elapsed: "soon" is not a duration' in result.stderr and "skipped 1 row" in result.stderr
    user.write("prose", "Dear reader,\n")
    user.write("cut.gz", gzip.compress(SWF.encode() * 500)[:-20])
    for name, cause in (("prose", "sacct -D -P"), ("cut.gz", "cut short"), ("absent", "No such file")):
        result = user.run("sfit", "import", name)
        assert result.returncode == 1 and cause in result.stderr and result.stdout == ""


def test_first_sync_learns_the_past_in_bounded_windows(user):
    user.write("home/config.toml", "")
    user.script(hog(150), "--mem=400")
    job = user.submit("--wait", "job.sh", program="sbatch")
    wait_for(lambda: user.attempts(job, "State,JobName") == [f"COMPLETED|{user.name}"], "accounting")
    user.shim("sacct", 'echo "$*" >> "$here/queries"; exec $real "$@"')
    hostile = {"SLURM_TIME_FORMAT": "relative", "SACCT_FORMAT": "jobid", "TZ": "Asia/Kathmandu", "SINFO_FORMAT": "%a"}
    user.out("sfit", "sync", env=hostile)
    assert len(user.read("queries").splitlines()) == 13  # 90 days, a week at a time
    user.out("sfit", "sync")
    assert len(user.read("queries").splitlines()) == 14
    assert re.search(rf"job {job} needed 1[56]\dM", user.explain("--mem=50", "job.sh")["notes"][0])


def test_submission_starts_a_sync_but_not_every_time(user):
    user.shim("sacct", '[[ $* == *--jobs=* ]] || echo >> "$here/queries"; exec $real "$@"')
    user.submit("-H", "--wrap=true")
    wait_for(lambda: (user.folder / "queries").exists() and not user.processes(), "the sync")
    before = user.read("queries")
    user.submit("-H", "--wrap=true")
    assert user.processes() == [] and user.read("queries") == before and (user.state / "snapshot").exists()
