"""What an administrator does: judge sfit by a dump, install it for some users, and see what it has done."""
import csv
import io
import json
import re
import shutil

import pytest

from harness import REPOSITORY, ROOT, hog, wait_for


def install_with(user, settings):
    """A copy of the install, with a site's file of its own. Returns that file."""
    prefix = user.folder / "site"
    shutil.copytree(ROOT / "sfit", prefix, symlinks=True)
    (prefix / "etc/sfit").mkdir(parents=True)
    user.env["PATH"] = f"{prefix}/bin:{user.env['PATH']}"
    return user.write("site/etc/sfit/config.toml", settings)


def test_locked_setting_holds_against_file_header_and_variable_and_each_is_told(user):
    file = install_with(user, 'mode = "protect"\nlocked = ["mode", "retry"]\n')
    user.teach()
    script = user.script("true", "-H --mem=4000M -t 8")
    for config, header, env, source in [
        ('mode = "fit"', "", {}, f"line 1 of {user.home}/config.toml"),
        ("", "mode=fit", {}, "#SFIT mode=fit"),
        ("", "", {"SFIT_MODE": "fit"}, "SFIT_MODE"),
    ]:
        user.configure(config)
        user.script("true", "-H --mem=4000M -t 8", sfit=header)
        notes = user.on_terminal("sfit-sbatch", script, env=env)
        assert f"{source} is ignored: your site's administrators have locked mode in {file}" in notes
        assert user.show(user.jobs[-1])["MinMemoryNode"] == "4000M"
    job = user.submit(user.script("true", "-H", retry=True), program="sfit-sbatch")
    assert user.status()["jobs"] == [] and "have locked retry" in user.why(job)
    assert "have locked mode" in user.out("sfit", "setup", "--yes", "--hook=none", "--mode=fit")


def commands_of_the_guide(heading):
    section = (REPOSITORY / "docs/site.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return "\n".join(re.findall(r"```sh\n(.*?)```", section, re.S))


@pytest.mark.slow
@pytest.mark.parametrize("site", [""], indirect=True)
def test_marks_tell_a_pilots_results_without_any_home_and_the_guides_commands_run(site):
    install_with(site, 'mark_jobs = true\nlocked = ["mark_jobs"]\n')
    site.script(hog(150), "--mem=100M -t 5 --comment='grant 7'", retry=True)
    rescued = site.submit("job.sh", program="sfit-sbatch")
    assert site.outcome(rescued)["attempt"] == 2
    raised = site.submit("job.sh", program="sfit-sbatch")
    unchanged = site.submit("--comment=mine", "--wrap=true", program="sfit-sbatch")
    site.name = "shared"
    site.script(hog(150), "--mem=100M -t 5 -o shared.log -a 0-1", retry=True, file="other.sh")
    array = site.submit("other.sh", program="sfit-sbatch", env={"SFIT_MODE": "advise"})  # or it would be raised
    moved = site.outcome(array)["current_id"]
    site.outcome(raised)
    assert moved != f"{array}_0"
    wait_for(lambda: site.attempts(moved, "Comment")[-1].startswith(f"[sfit-was mem=100M job={array}]"), "the mark")
    assert site.attempts(rescued, "Comment") == ["grant 7", f"grant 7 [sfit-was mem=100M job={rescued}]"]
    assert site.attempts(raised, "Comment") == ["grant 7 [sfit-was mem=100M]"]
    assert site.attempts(unchanged, "Comment") == ["mine"]

    administrator = site.sibling()
    administrator.out("bash", "-euc", commands_of_the_guide("Judge it by your own jobs"))
    administrator.out("bash", "-euc", commands_of_the_guide("See what it has done"))
    administrator.out("bash", "-c", "sacct -a -D -S now-1days --json >site.json")
    for source in [], ["site.log"], ["site.json"]:
        total = json.loads(administrator.out("sfit", "report", *source, "--all-users", "--json"))["total"]
        assert [total[key] for key in ("jobs", "out_of_memory", "rescued", "raised")] == [5, 3, 3, 1], source
    by_account = administrator.out("sfit", "report", "--by=account", "--csv")
    assert [(row["account"], row["jobs"]) for row in csv.DictReader(io.StringIO(by_account))] == [("test", "5")]
