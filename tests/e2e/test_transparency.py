"""Promises 1 and 2: it is sbatch, and it never blocks a submission."""
import contextlib
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from harness import WRAPPER, wait_for, without_failure_notes


@pytest.fixture
def outgrown(user):
    """An account whose job.sh asks for less memory than it has needed, so that the wrapper raises it."""
    user.teach(used_mb=900)
    user.script("true", "--mem=200", "-t 8", "--hold")
    return user


def memory_of(user, output):
    job = re.search(r"\d+", output)[0]
    user.jobs.append(job)
    return user.show(job)["MinMemoryNode"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["-h"],
        ["--usage"],
        ["--version"],
        ["-V"],
        ["--no-such-option"],
        ["missing.sh"],
        ["."],
        ["--mem"],
        [""],
        [],
    ],
)
def test_requests_that_submit_nothing_are_answered_by_sbatch(user, arguments):
    theirs, ours = user.run("sbatch", *arguments), user.run(WRAPPER, *arguments)
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)


def test_test_only_submits_nothing(outgrown):
    result = outgrown.run(WRAPPER, "--test-only", "job.sh")
    assert (result.returncode, result.stdout) == (0, "")
    assert re.fullmatch(r"sbatch: Job \d+ to start at .*\n", result.stderr)
    assert outgrown.queued() == []


def test_quiet_prints_nothing_and_still_adjusts(outgrown):
    result = outgrown.run(WRAPPER, "-Q", "--parsable", "job.sh")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert memory_of(outgrown, outgrown.queued()[0]) != "200M"


def test_notes_appear_only_on_a_terminal_or_when_asked_for(outgrown):
    result = outgrown.run(WRAPPER, "job.sh")
    assert result.stderr == "" and memory_of(outgrown, result.stdout) != "200M"
    note = r"sfit: raised memory from 200M to \S+ \(job 9\d+ needed 90\dM\)[^\n]*\n"
    assert re.fullmatch(note, outgrown.on_terminal(WRAPPER, "job.sh"))
    assert re.fullmatch(note, outgrown.run(WRAPPER, "job.sh", env={"SFIT_NOTES": "always"}).stderr)
    assert outgrown.on_terminal(WRAPPER, "job.sh", env={"SFIT_NOTES": "never"}) == ""


def test_directives_that_sbatch_ignores_draw_a_warning(user):
    user.write("job.sh", "#!/bin/sh\n  #SBATCH --mem=1G\n##SBATCH -t 3\nset -e\n#SBATCH -t 5\n")
    assert user.on_terminal(WRAPPER, "-H", "job.sh").splitlines() == [
        "sfit: line 2 is ignored because it is indented: #SBATCH --mem=1G",
        "sfit: line 5 is ignored because it follows a command: #SBATCH -t 5",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "sbatch < job.sh",
        "cat job.sh | sbatch",
        "cat job.sh | sbatch /dev/stdin",
        "sbatch /dev/stdin < job.sh",
        "sbatch -J $NAME <(cat job.sh)",
        'sbatch <<< "$(cat job.sh)"',
        "sbatch -- job.sh --mem=1 -t",
    ],
)
@pytest.mark.parametrize("padding", [0, 200_000])
def test_script_arrives_whole_however_it_is_given(outgrown, line, padding):
    script = outgrown.read("job.sh") + "# padding\n" * (padding // 10)
    outgrown.write("job.sh", script)
    output = outgrown.shell(line, env={"NAME": outgrown.name}, check=True).stdout
    assert memory_of(outgrown, output) != "200M"
    assert outgrown.out("scontrol", "write", "batch_script", outgrown.jobs[-1], "-") == script


def test_script_in_a_named_pipe_is_left_for_sbatch_to_read(outgrown):
    result = outgrown.shell("mkfifo pipe; cat job.sh > pipe & sbatch pipe", check=True)
    assert memory_of(outgrown, result.stdout) == "200M"


def test_command_substitution_returns_while_the_agent_runs_on(user):
    user.script("true", "--hold", retry=True)
    job = user.shell("exec 7>&1; job=$(sbatch --parsable job.sh 8>&1); echo $job", check=True).stdout.strip()
    user.jobs.append(job)
    wait_for(lambda: user.processes("agent"), "the agent")
    assert user.status()["jobs"][0]["job_id"] == job


def test_wait_prints_the_id_at_once_and_exits_as_the_job_did(outgrown):
    outgrown.script("echo ran >> runs; exit 7", "--mem=200", "-t 8", "--hold", retry=True)
    process = outgrown.start(WRAPPER, "--wait", "--parsable", "job.sh")
    job = process.stdout.readline().strip()
    assert memory_of(outgrown, job) != "200M"
    outgrown.out("scontrol", "release", job)
    assert process.wait(100) == 7
    assert outgrown.read("runs") == "ran\n" and outgrown.queued() == [job]
    assert outgrown.status()["jobs"] == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signal_ends_sbatch_and_the_wrapper_alike(outgrown, number):
    def sbatch_runs():
        return outgrown.run("pgrep", "-f", f"^([^ ]*/)?sbatch .*{outgrown.name}").returncode == 0

    process = outgrown.start("env", "--default-signal", WRAPPER, "--wait", "--parsable", "-J", outgrown.name, "job.sh")
    outgrown.jobs.append(process.stdout.readline().strip())
    assert sbatch_runs()
    process.send_signal(number)
    assert process.wait(30) == -number
    wait_for(lambda: not sbatch_runs(), "sbatch to end")
    assert outgrown.queued() == outgrown.jobs


def test_refused_adjustment_is_hidden_and_the_original_submitted(outgrown):
    # The QOS tightens after sfit has learned it, so Slurm itself refuses.
    outgrown.shim("sbatch", '[[ $* != *--mem=* ]] || exec $real --qos=limited "$@"; exec $real "$@"')
    result = outgrown.shell("cat job.sh | sbatch")
    assert (result.returncode, result.stderr) == (0, "")
    assert memory_of(outgrown, result.stdout) == "200M" and len(outgrown.queued()) == 1
    outgrown.out("sfit", "sync")
    assert outgrown.status()["stood_aside"] == {"adjustment_refused": 1}


def test_after_a_time_out_nothing_more_is_submitted(outgrown):
    error = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    outgrown.shim("sbatch", f'$real "$@" >/dev/null; echo "{error}" >&2; exit 1')
    result = outgrown.run(WRAPPER, "job.sh")
    outgrown.jobs += outgrown.queued()
    assert (result.returncode, result.stdout, result.stderr) == (1, "", error + "\n")
    assert len(outgrown.jobs) == 1


def link_on_path(user, *later):
    folder = user.mkdir("bin")
    (folder / "sbatch").symlink_to(WRAPPER)
    return {"PATH": ":".join([str(folder), str(folder), *map(str, later), user.env["PATH"]]), "SFIT_SBATCH": None}


def test_link_named_sbatch_finds_the_real_one(outgrown):
    assert memory_of(outgrown, outgrown.out("env", "sbatch", "job.sh", env=link_on_path(outgrown))) != "200M"


@pytest.mark.parametrize("call", ["/usr/bin/sbatch", "sbatch"])
def test_link_chains_to_a_sites_wrapper_once(outgrown, call):
    site = outgrown.mkdir("site")
    outgrown.write("site/sbatch", f'#!/bin/sh\necho called >> calls\nexec {call} --comment=site "$@"\n', 0o755)
    output = outgrown.out("env", "sbatch", "job.sh", env=link_on_path(outgrown, site))
    assert memory_of(outgrown, output) != "200M" and outgrown.show(outgrown.jobs[0])["Comment"] == "site"
    assert outgrown.read("calls") == "called\n"


def converse(user, program, cue, answer):
    """What a controlling terminal shows of `program job.sh`, and its status, if `answer` is typed once `cue` shows."""
    reader, writer = pty.openpty()
    command = ["env", "--default-signal", "setsid", "--ctty", program, "job.sh"]
    process = subprocess.Popen(command, stdin=writer, stdout=writer, stderr=writer, **user.options())
    os.close(writer)
    shown = b""
    with contextlib.suppress(OSError):  # which is how a terminal says that the command has closed it
        while select.select([reader], [], [], 100)[0]:
            shown += os.read(reader, 4096)
            if cue and cue in shown:
                cue = None
                os.write(reader, answer)
    os.close(reader)
    user.jobs += user.queued()
    return re.sub(r"job \d+", "job N", without_failure_notes(shown.decode())), process.wait(100)


@pytest.mark.parametrize(
    "body, cue, answer",
    [
        ('read -p "Charge it? " a; [[ $a == y ]] || exit 3', b"it? ", b"y\n"),
        ('echo "Charge it?" >&2; read a; [[ $a == y ]] || exit 3', b"it?\r\n", b"y\n"),
        ("[[ -t 1 && -t 2 ]] && echo quota is full", None, b""),
        ("echo one; echo two >&2; echo three", None, b""),
        (
            "exec perl -e '$| = 1; $SIG{INT} = sub { $n++ }; print qq(ready\\n); sleep 1 until $n; sleep 1; exit $n'",
            b"ready\r\n",
            b"\x03",
        ),
        ("echo ready; exec sleep 100", b"ready\r\n", b"\x03"),
    ],
)
def test_sites_wrapper_behaves_on_a_terminal_as_without_sfit(user, body, cue, answer):
    user.script("true", "--hold", retry=True)
    user.shim("sbatch", f'{body}\nexec $real "$@"')
    assert converse(user, WRAPPER, cue, answer) == converse(user, user.env["SFIT_SBATCH"], cue, answer)


def test_sites_output_keeps_its_order_in_a_file(outgrown):
    outgrown.shim("sbatch", 'echo one; echo two >&2; echo three; exec $real "$@"')
    outgrown.shell("sbatch job.sh >log 2>&1", check=True)
    assert outgrown.read("log").startswith("one\ntwo\nthree\nSubmitted")
    assert memory_of(outgrown, outgrown.read("log")) != "200M"


def test_large_piped_script_arrives_at_the_process_limit(user):
    script = user.read(user.script("# padding\n" * 100_000, "--hold"))
    user.shim("sbatch", 'mapfile lines; printf %s "${lines[@]}" >received')
    user.shell(f"cat job.sh | (ulimit -u 1; exec {WRAPPER})", check=True)
    assert user.read("received") == script


def test_link_with_no_real_sbatch_says_so(user):
    link_on_path(user)
    result = user.run(
        user.folder / "bin/sbatch", "--wrap=true", env={"PATH": f"{user.folder}/bin", "SFIT_SBATCH": None}
    )
    assert result.returncode == 127 and "cannot find the real sbatch" in result.stderr


@pytest.mark.parametrize(
    "damage",
    [
        "export SFIT_HOME=/no/such/folder",
        "unset SFIT_HOME HOME",
        "chmod -R a-w home",
        "chmod 0 home",
        "ulimit -f 0",
        "rm -r home/testbed; echo > home/testbed",
        "for file in home/testbed/{snapshot,history.sqlite}; do head -c 5000 /dev/urandom > $file; done",
        "truncate -s 300 home/testbed/snapshot",
        "rm home/testbed/snapshot; mkfifo home/testbed/snapshot",
        "echo 'mode = ' > home/config.toml",
        "echo 'mode = 3' > home/config.toml",
        "perl -e 'print q(a.) x 200000, q(a = 1)' > home/config.toml",
        "export SFIT_MODE=bold",
        "sed -i '2i #SFIT retyr' job.sh",
        "exec <&-",
    ],
)
def test_job_is_submitted_whatever_is_broken(outgrown, damage):
    result = outgrown.shell(f"{damage}\nSFIT_RETRY=1 sbatch job.sh")
    outgrown.jobs += outgrown.queued()
    assert len(outgrown.jobs) == 1
    assert (result.returncode, result.stdout, result.stderr) == (0, f"Submitted batch job {outgrown.jobs[0]}\n", "")


def test_mistake_in_the_config_is_named(user):
    user.write("home/config.toml", 'mode = "fit"\n\n[caps]\natempts = 3\n')
    message = f"{user.home}/config.toml:4: caps.atempts: unknown key; did you mean caps.attempts?"
    assert user.on_terminal(WRAPPER, "-H", "--wrap=true") == f"sfit: the job goes in unchanged: {message}\n"
    result = user.run("sfit", "status")
    assert (result.returncode, result.stderr) == (1, f"sfit: {message}\n")


def test_job_sees_the_environment_that_sbatch_would_give_it(user):
    user.script('env | grep -v "^SLURM\\|^_=" | sort > "$1"')
    user.out("sbatch", "--wait", "job.sh", "theirs")
    user.outcome(user.submit("job.sh", "ours", env={"SFIT_RETRY": "1"}))
    assert user.read("ours") == user.read("theirs")
