"""Mail goes to a script that stands in for the machine's program."""
import email
import email.policy

import pytest

from harness import FAST_AGENT, Account, Testbed, hog, wait_for

ADDRESS = "ada@example.invalid"


def stand_in(user, program, then=""):
    user.configure(agent=FAST_AGENT + f'mail = "{ADDRESS}"\n')
    user.mkdir("mail")
    user.shim(program, f'{{ printf "%s\\0" "$@"; cat; }} >$here/draft; mv $here/draft $here/mail/$$; {then}')


def sent(user):
    """Each message's arguments and text."""
    return [path.read_text().rsplit("\0", 1) for path in (user.folder / "mail").iterdir()]


def wait_until_quiet(user, job):
    user.outcome(job)
    wait_for(lambda: not user.status()["agent"]["running"], "the agent to leave")


def test_array_gets_one_message_to_which_its_name_adds_nothing(user):
    stand_in(user, "sendmail")
    name = f"{user.name}\nBcc: eve@example.invalid\n.\n~! touch hacked é"
    script = user.script(
        hog("$((SLURM_ARRAY_TASK_ID == 3 ? 900 : 120))"), "--mem=100M -t 5", sfit="retry attempts=2 boost=4"
    )
    job = user.submit("-J", name, "--array=1-3", script)
    wait_until_quiet(user, job)
    ((arguments, text),) = sent(user)
    message = email.message_from_bytes(text.encode(), policy=email.policy.strict)
    assert arguments.split("\0") == ["-i", "--", ADDRESS] and message["To"] == ADDRESS and "Bcc" not in message
    assert message["Subject"] == f"sfit: job {job}: 1 task failed, 2 tasks rescued"
    body = message.get_content()
    assert "Tasks 1-2 completed at attempt 2" in body and "Task 3 failed" in body and f"sfit why {job}" in body
    assert not any(line.startswith(("~", "Bcc", ".")) for line in body.splitlines())


def test_mail_program_that_fails_is_told_of_and_a_plain_success_sends_nothing(user):
    stand_in(user, "mail", then="echo no relay >&2; exit 1")
    user.submit("--wrap=true", env={"SFIT_RETRY": "1"})
    job = user.submit(user.script(hog(120), "--mem=100M -t 5", retry=True))
    wait_until_quiet(user, job)
    ((arguments, _),) = sent(user)
    assert arguments.split("\0") == ["-s", f"sfit: job {job} ({user.name}) was rescued", ADDRESS]
    assert "could not be sent: no relay" in user.why(job)


@pytest.mark.parametrize("address", ["-oQ/tmp", "a@b, c@d", "|sh", "a@b\\nBcc: c@d", "/tmp/file"])
def test_address_is_one_plain_address(user, address):
    user.configure(agent=f'[agent]\nmail = "{address}"\n')
    assert "agent.mail: expected one address" in user.run("sfit", "status").stderr


def test_slurms_own_mail_reports_the_failed_attempt_of_a_job_that_is_rescued(user):
    subjects = user.write("subjects", "", 0o666)
    program = user.write("slurm-mail", f'#!/bin/sh\necho "$2" >>{subjects}\n', 0o755)
    testbed = Testbed(f"MailProg={program}")
    user.siblings.append(owner := Account(testbed))
    job = owner.submit(owner.script(hog(120), "--mem=100M -t 5 --mail-type=FAIL", retry=True))
    assert owner.outcome(job)["state"] == "completed"
    lines = subjects.read_text().splitlines()
    testbed.control("down")
    owner.jobs.clear()
    assert len(lines) == 1 and f"Job_id={job} " in lines[0] and "Failed" in lines[0], lines
