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

from harness import hog

HEADER = "JobID|User|State|Submit|Start|ElapsedRaw|TimelimitRaw|NCPUS|ReqMem|MaxRSS|TotalCPU|JobName"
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
    assert report["families"][0]["suggested_header"] == "#SBATCH --mem=3G --time=3:00:00 --cpus-per-task=1"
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
