"""report, features and simulate."""
import csv
import html.parser
import io
import json
import math
import random
import re
import time
import unicodedata

import pytest

from harness import REPOSITORY, hog

HEADER = "JobID|User|State|Submit|Start|ElapsedRaw|TimelimitRaw|NCPUS|ReqMem|MaxRSS|TotalCPU|JobName"
SAVED_LOGS = REPOSITORY / "tests/data/saved-logs"
START = 1_700_000_000
HOSTILE = ["=HYPERLINK(1)", "<script>alert('x')</script>", "\x1b[31mred", '数据分析 a,b "c"' * 6]


def write_log(user, rows, header=HEADER):
    lines = ["|".join(map(str, [index + 1, *row])) for index, row in enumerate(rows)]
    return user.write("log", "\n".join([header, *lines, ""]))


@pytest.fixture
def small_log(user):
    """Ten jobs that use 2G of 8G, an hour of ten and one core of four; two that die; four with odd names."""
    rows = [
        ["ann", "COMPLETED", *[START + 7200 * i] * 2, 3600, 600, 4, "8G", "2G", "1:00:00", f"map{i}"] for i in range(10)
    ]
    rows += [["bob", state, START, START, 60, 1, 1, "1G", "", "", "fit"] for state in ("OUT_OF_MEMORY", "TIMEOUT")]
    rows += [["bob", "FAILED", *[int(time.time()) - 600] * 2, 9, 1, 1, "1G", "", "", name] for name in HOSTILE]
    return write_log(user, rows)


def test_report_gives_each_family_its_use_failures_and_header(user, small_log):
    report = json.loads(user.out("sfit", "report", small_log, "--all-users", "--json"))
    expected = {"family": "map#", "user": "ann", "jobs": 10, "core_hours": 40, "used_memory_mb": 2048, "used_cpus": 1}
    expected |= {"memory_efficiency": 0.25, "time_efficiency": 0.1, "cpu_efficiency": 0.25}
    assert report["families"][0].items() >= expected.items()
    assert report["families"][0]["suggested_header"] == "#SBATCH --mem=2816M --time=3:00:00 --cpus-per-task=1"
    assert report["total"].items() >= {"jobs": 16, "out_of_memory": 1, "timeout": 1, "failed": 4}.items()
    assert (
        json.loads(user.out("sfit", "report", small_log, "--all-users", "--json", "--since=1d"))["total"]["jobs"] == 4
    )
    assert user.run("sfit", "report", "--since", "lately").returncode == 2
    assert "--all-users" in user.run("sfit", "report", small_log).stderr


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_report_fits_the_terminal_and_is_plain_elsewhere(user, small_log, columns):
    command = ["sfit", "report", small_log, "--all-users"]
    coloured = user.in_terminal(*command, columns=columns)
    plain = user.in_terminal(*command, columns=columns, env={"NO_COLOR": "1"})
    assert coloured != plain == re.sub("\x1b\\[\\d+m", "", coloured)
    assert "\x1b" not in plain + user.out(*command) and "\\x1b[31mred" in plain

    def width(line):
        return sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)

    assert max(map(width, plain.splitlines())) <= columns
    assert len({width(line) for line in plain.splitlines() if line.startswith(("USER", "ann", "bob"))}) == 1


def test_names_stay_text_in_a_spreadsheet_and_on_the_page(user, small_log):
    rows = csv.DictReader(io.StringIO(user.out("sfit", "report", small_log, "--all-users", "--csv")))
    assert {row["family"] for row in rows} >= {"'=HYPERLINK(1)", HOSTILE[1], HOSTILE[3]}

    user.out("sfit", "report", small_log, "--all-users", "--html", "page.html")
    tags, texts, attributes = [], [], set()
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (tags.append(tag), attributes.update(dict(pairs)))
    parser.handle_data = texts.append
    parser.feed(user.read("page.html"))
    assert tags.count("svg") >= 3 and "script" not in tags and not {"src", "href"} & attributes
    assert HOSTILE[1] in map(str.strip, texts)


def test_report_claims_no_failure_rate_for_a_log_without_states(user):
    shown = user.out("sfit", "report", write_log(user, [[60]], "JobID|ElapsedRaw"))
    assert re.search("Failed at first +- ", shown) and "does not say how 1 job ended" in shown


def test_report_counts_a_real_rescue(user):
    user.outcome(user.submit(user.script(hog(150), "--mem=100M -t 2", retry=True)))
    families = json.loads(user.out("sfit", "report", "--json"))["families"]
    [own] = [family for family in families if family["family"] == user.name]
    assert (own["jobs"], own["out_of_memory"], own["rescued"]) == (1, 1, 1) and 140 < own["peak_memory_mb"] < 170


def drifting_jobs(count=900):
    """Memory follows the request, run time the family, and failure the number of CPUs."""
    chance = random.Random(1)
    for i in range(count):
        family, cpus, memory = chance.randrange(6), 2 ** chance.randrange(6), 2 ** chance.randrange(10, 16)
        state = "FAILED" if chance.random() < (0.9 if cpus >= 8 else 0.1) else "COMPLETED"
        seconds = int(60 * 2**family * math.exp(chance.gauss(0, 0.2)))
        peak = f"{int(memory * 0.2 * math.exp(chance.gauss(0, 0.2)))}M"
        start = START + 3000 * i + chance.randrange(900)
        yield [f"u{i % 3}", state, start, start, seconds, 600, cpus, f"{memory}M", peak, "", "abcdef"[family] * 5]


def test_features_find_what_was_planted_and_agree_with_scikit_learn(user):
    import numpy
    from sklearn import linear_model, metrics, preprocessing

    log = write_log(user, drifting_jobs())
    found = json.loads(user.out("sfit", "features", log, "--json", "--rows", "rows.csv"))
    assert found["memory"]["ranking"][0] == "requested memory" and found["failure"]["ranking"][0] == "requested CPUs"
    assert found["run_time"]["ranking"][0] == "family's recent mean"
    assert "TotalCPU" in found["cpu_use"]["unavailable"] and "TotalCPU" in user.out("sfit", "features", log)

    names, *rows = csv.reader(io.StringIO(user.read("rows.csv")))
    for key in ("memory", "run_time", "failure"):
        train, test = (
            numpy.array([row[2:] for row in rows if row[:2] == [key.replace("_", " "), part]], float) for part in "01"
        )
        scale = preprocessing.StandardScaler().fit(train[:, :-1]).transform
        for method, fit in found[key]["fits"].items():
            model = {
                "linear": linear_model.LinearRegression(),
                "lasso": linear_model.Lasso(fit["strength"], tol=1e-12, max_iter=10**6),
                "ridge": linear_model.Ridge(fit["strength"] * len(train)),
            }[method]
            for features, score in ((fit["best_five"], "score_of_best_five"), (list(fit["weights"]), "score_of_all")):
                columns = [names.index(name) - 2 for name in features]
                model.fit(scale(train[:, :-1])[:, columns], train[:, -1])
                guess = model.predict(scale(test[:, :-1])[:, columns])
                truth = test[:, -1]
                theirs = numpy.mean((guess > 0.5) == truth) if key == "failure" else metrics.r2_score(truth, guess)
                assert fit[score] == pytest.approx(theirs, abs=1e-6)
            assert list(fit["weights"].values()) == pytest.approx(model.coef_, abs=1e-6)


def test_simulate_takes_the_machines_size_from_the_log(user):
    jobs = [(1, 0, 100, 2, 100, 1), (2, 1, 50, 4, 60, 1), (3, 2, 40, 2, 300, 0), (4, 3, 10, 9, 60, 1)]
    lines = [
        f"{n} {at} 0 {ran} {cpus} -1 -1 {cpus} {limit + 1} -1 {ok} {n} 1 -1 1 1 -1 -1"
        for n, at, ran, cpus, limit, ok in jobs
    ]
    log = user.write("log.swf", "; MaxProcs: 4\n" + "\n".join(lines))
    result = json.loads(user.out("sfit", "simulate", log, "--json"))
    assert (result["cpus"], result["too_wide"]) == (4, 1)
    assert result["users"]["all"]["mean_wait_seconds"] == pytest.approx((0 + 99 + 148) / 3)
    assert result["users"]["failed"]["mean_seconds_until_known"] == 188
    assert (
        json.loads(user.out("sfit", "simulate", log, "--json", "--cpus=20"))["users"]["all"]["mean_wait_seconds"] == 0
    )
    assert "1 wider than that are left out" in user.out("sfit", "simulate", log)


@pytest.fixture
def site_log(user):
    """Ann's lab loses 40 core-hours to timeouts, Bob's holds 7G that it does not use, and Cy's GPUs sit idle."""
    header = "JobID|User|Account|Partition|State|Submit|Start|ElapsedRaw|TimelimitRaw|NCPUS|ReqMem|MaxRSS|JobName"
    header += "|AllocTRES|TRESUsageInTot"
    kinds = [
        ["ann", "physics", "long", "TIMEOUT", 7200, 120, 4, "1G", "", "relax", "", ""],
        ["bob", HOSTILE[0], "short", "COMPLETED", 3600, 180, 1, "8G", "1G", "sort", "", ""],
        ["cy", "physics", "gpu", "COMPLETED", 3600, 120, 1, "1G", "1G", "idle", "gres/gpu=2", "gres/gpuutil=0"],
        ["cy", "physics", "gpu", "COMPLETED", 3600, 120, 1, "1G", "1G", "train", "gres/gpu=2"]
        + ["gres/gpumem=30G,gres/gpuutil=160"],
    ]
    # Ann submits hers together, or they would be answers to each other's timeouts.
    submitted = {kind[0]: 0 if kind[3] == "TIMEOUT" else 9000 for kind in kinds}
    rows = [
        [*kind[:4], START + submitted[kind[0]] * i, START + 9000 * i, *kind[4:]] for i in range(5) for kind in kinds
    ]
    return write_log(user, rows, header)


def test_report_ranks_groups_and_leads_to_their_worst_families(user, site_log):
    report = json.loads(user.out("sfit", "report", site_log, "--by", "account", "--json"))
    physics, other = report["groups"]
    expected = {"account": "physics", "jobs": 15, "timeout": 5, "core_hours_lost_timeout": 40}
    expected["peak_gpu_efficiency"] = 0.4
    assert physics.items() >= expected.items() and other["gib_hours_unused"] == 35
    assert [(family["user"], family["family"]) for family in physics["worst_families"]] == [("ann", "relax")]
    header = other["worst_families"][0]["suggested_header"]
    assert header.startswith("#SBATCH --mem=") and "--mem=8G" not in header

    rows = list(csv.DictReader(io.StringIO(user.out("sfit", "report", site_log, "--by", "account", "--csv"))))
    assert [row["account"] for row in rows] == ["physics", "'" + HOSTILE[0]] and rows[1]["most_unused_header"] == header
    table = user.in_terminal("sfit", "report", site_log, "--by", "user", env={"NO_COLOR": "1"})
    assert re.search(r"\nann .*\n  most lost: relax.*\nbob .*\n  most unused: sort; try #SBATCH", table), table
    assert max(map(len, table.splitlines())) <= 80
    only = user.out("sfit", "report", site_log, "--by", "partition", "--only", "gpu")
    assert only.startswith("10 jobs") and "train" in only and "relax" not in only

    user.out("sfit", "report", site_log, "--by", "user", "--html", "page.html")
    assert re.search(r'<a href="#group1">bob</a>.*id="group1".*?sort<code>#SBATCH', user.read("page.html"), re.S)


def test_report_names_idle_gpus_and_upper_bounds_from_a_log_and_from_the_history(user, site_log):
    user.out("sfit", "import", site_log)
    for source in [site_log], []:
        report = json.loads(user.out("sfit", "report", *source, "--by=user", "--only=cy", "--json"))
        assert [(job["name"], job["gpu_hours"]) for job in report["idle_gpu_jobs"]] == [("idle", 2)] * 5
        assert {family["family"]: family["peak_gpu_memory_mb"] for family in report["families"]}["train"] == 30720
    text = " ".join(user.out("sfit", "report", site_log, "--all-users").split())
    assert "Jobs whose GPUs sat idle" in text and "For 15 jobs, the memory used may include page cache" in text
    assert "10 of them filled their limit" in text
    # Mapped files can fill a limit under any accounting.
    assert "For 10 jobs, the memory" in user.out("sfit", "report", site_log, "--all-users", "--no-page-cache")


@pytest.mark.parametrize(
    "name",
    ["delimiter-carets.sacct", "pandas-sorted.csv", "pandas-typed.csv", "unlimited.sacct"],
)
def test_saved_log_gives_the_same_use_in_each_form_from_a_file_or_a_pipe(user, name):
    user.write("log", (SAVED_LOGS / name).read_text())
    for command in "sfit report log --json", "gzip <log | sfit report - --json":
        result = user.shell(command, check=True)
        families = json.loads(result.stdout)["families"]
        assert {family["family"]: round(family["used_memory_mb"]) for family in families} == {"t4": 98, "ranks": 310}
        assert "skipped" not in result.stderr


@pytest.mark.parametrize(
    "name, jobs", [("pipe-in-name-with-submitline.sacct", {"x|y"}), ("submitline-middle.sacct", {"t4", "multi", "two"})]
)
def test_free_text_in_a_saved_log_loses_no_job(user, name, jobs):
    result = user.run("sfit", "report", "-", "--json", stdin=(SAVED_LOGS / name).read_text())
    assert {family["family"] for family in json.loads(result.stdout)["families"]} == jobs
    assert "skipped" not in result.stderr


def test_report_has_the_right_headings_without_limits_and_no_date_without_dates(user):
    unlimited = user.out("sfit", "report", "-", stdin=(SAVED_LOGS / "unlimited.sacct").read_text()).splitlines()
    assert unlimited[2].split() == ["CORE", "MEMORY", "TIME", "CPUS"] and unlimited[3].count("ASKED") == 2
    undated = (SAVED_LOGS / "no-dates.sacct").read_text()
    assert user.out("sfit", "report", "-", stdin=undated).startswith("2 jobs\n")
    assert json.loads(user.out("sfit", "report", "-", "--json", stdin=undated))["from"] is None
    user.out("sfit", "report", "-", "--html", "page.html", stdin=undated)
    assert "1970" not in user.read("page.html")


def test_every_command_counts_a_requeued_job_once(user):
    rows = ["7|me|COMPLETED|1700000100|1700000200|60|5|1|1G|9M||a", "8|me|FAILED|1700000900|1700000900|5|5|1|1G|9M||a"]
    rows += ["7|me|REQUEUED|1700000000|1700000000|90|5|1|1G|9M||a"]
    log = user.write("log", "\n".join([HEADER, *rows]))
    assert json.loads(user.out("sfit", "report", log, "--json"))["total"]["jobs"] == 2
    assert [json.loads(user.out("sfit", command, log, "--json"))["jobs"] for command in ("replay", "simulate")] == [
        2,
        2,
    ]
    assert "2 jobs, 2 new" in user.out("sfit", "import", log)
    assert json.loads(user.out("sfit", "replay", "--json"))["jobs"] == 2


def test_idle_gpus_of_an_array_take_one_row(user):
    log = "JobID|JobName|State|ElapsedRaw|AllocTRES|TRESUsageInTot\n" + "".join(
        f"7_{task}|fold|COMPLETED|3600|gres/gpu=2|gres/gpuutil={use}\n" for task, use in enumerate([0, 0, 0, 90])
    )
    (row,) = json.loads(user.out("sfit", "report", user.write("array.log", log), "--json"))["idle_gpu_jobs"]
    assert (row["job_id"], row["runs"], row["gpus"], row["gpu_hours"]) == ("7", 3, 2, 6)
