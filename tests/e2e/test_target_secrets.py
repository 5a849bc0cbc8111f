"""Whose keys sign a request to AWS, and who gets to see a proxy's password."""
import base64
import json
import shutil

import pytest

from aws_stand_in import REGION
from far_side import Proxy, Server, certificate

OTHER_KEYS = "aws_access_key_id = OTHERKEY\naws_secret_access_key = other\n"
SSO = "sso_session = org\nsso_account_id = 123456789012\nsso_role_name = Lab\n"
ROLE = "role_arn = arn:aws:iam::123456789012:role/lab\n"


@pytest.fixture
def batch(user, make_target):
    """Its profile is `lab`. Valid keys of another identity lie everywhere that a search could fall through to."""
    target = make_target("aws-batch", user)
    target.configure('profile = "lab"')
    target.aws.secrets["OTHERKEY"] = "other"
    user.env |= {"AWS_ACCESS_KEY_ID": "OTHERKEY", "AWS_SECRET_ACCESS_KEY": "other"}
    user.mkdir(".aws")
    secret, token = target.secrets
    user.write("keys", json.dumps({"AccessKeyId": "USERKEY", "SecretAccessKey": secret, "SessionToken": token}))
    issued = f"aws_access_key_id = USERKEY\naws_secret_access_key = {secret}\naws_session_token = {token}\n"
    user.write("issued", f"[default]\n{issued}[profile lab]\n{issued}")
    return target


def write_profile(user, text):
    user.write(".aws/config", f"[default]\n{OTHER_KEYS}[profile lab]\n{OTHER_KEYS}{text}")


def sign_in(user):
    """The real client reads the arguments and prints the keys, but takes them from a file and asks nobody."""
    user.shim(
        "aws",
        'echo "$AWS_EC2_METADATA_DISABLED $*" >"$here/asked"\n'
        'exec env -u AWS_WEB_IDENTITY_TOKEN_FILE -u AWS_ROLE_ARN AWS_CONFIG_FILE="$here/issued" "$real" "$@"',
    )


@pytest.mark.parametrize(
    "profile, need",
    [
        (SSO, "profile lab signs in by SSO"),
        (f"{ROLE}source_profile = default\n", "profile lab assumes a role"),
        (f"{ROLE}web_identity_token_file = /absent\n", "profile lab assumes a role"),
    ],
    ids=["sso", "source profile", "web identity"],
)
def test_profile_gets_its_keys_from_the_aws_client_or_none_at_all(user, batch, profile, need):
    write_profile(user, profile)
    tools = user.mkdir("no-aws")
    for program in ("sfit", "scontrol"):
        (tools / program).symlink_to(shutil.which(program))
    without_client = batch.checkup(env={"PATH": str(tools)})
    assert without_client == (False, f"{need}, which takes the aws client (2.9 or later) on PATH")

    user.shim("aws", f"echo {batch.secrets[0]} >&2; exit 253")
    usable, detail = batch.checkup()
    assert not usable and detail.startswith(f"{need}, and `aws configure export-credentials` failed: exit status 253")
    assert batch.secrets[0] not in detail and batch.server.requests == []

    sign_in(user)
    assert batch.checkup() == (True, REGION) and batch.aws.signers == {"USERKEY"}
    assert user.read("asked").startswith("true configure export-credentials") and "--profile=lab" in user.read("asked")


def test_web_identity_in_the_variables_outranks_the_default_profile(user, batch):
    batch.configure()
    write_profile(user, "")
    sign_in(user)
    variables = {"AWS_WEB_IDENTITY_TOKEN_FILE": "/absent", "AWS_ROLE_ARN": "arn"}
    variables |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
    assert batch.checkup(env=variables) == (True, REGION) and batch.aws.signers == {"USERKEY"}
    assert "--profile" not in user.read("asked")


def test_role_whose_source_is_a_metadata_service_is_declined_without_asking(user, batch):
    write_profile(user, f"{ROLE}source_profile = node\n[profile node]\n{ROLE}credential_source = Ec2InstanceMetadata\n")
    user.shim("aws", 'touch "$here/asked"; exit 1')
    usable, detail = batch.checkup()
    assert not usable and "profile node has credential_source = Ec2InstanceMetadata" in detail
    assert not (user.folder / "asked").exists()


def test_credential_process_outranks_keys_in_the_config_file_even_when_it_fails(user, batch):
    for command, failure in [("false", "failed: exit status 1"), ("echo {}", "printed no keys")]:
        write_profile(user, f"credential_process = {command}\n")
        assert batch.checkup() == (False, f"the credential_process of profile lab {failure}")
    write_profile(user, f"credential_process = cat {user.folder}/keys\n")
    assert batch.checkup() == (True, REGION) and batch.aws.signers == {"USERKEY"}


def test_profile_that_is_missing_does_not_become_the_default(user, batch):
    user.write(".aws/config", f"[default]\n{OTHER_KEYS}")
    assert batch.checkup() == (False, "there are no AWS credentials in profile lab")


def test_proxys_password_goes_no_further_than_the_proxy(user, make_target):
    target = make_target("aws-batch", user)
    login = base64.b64encode(b"me:p@ss+word").decode()
    seen = []

    def answer(method, path, headers, body):
        seen.append(str(headers))
        return target.aws.answer(method, path, headers, body)

    # Loopback is never proxied, so the server goes by a name that only the proxy knows.
    keys = certificate(user, "aws.invalid")
    proxy = target.own(Proxy(target.own(Server(answer, keys)), f"Basic {login}"))
    target.settings = target.settings.replace(target.server.url, "https://aws.invalid")
    target.configure(f'ca_file = "{keys[0]}"')
    assert target.checkup(env={"https_proxy": f"http://me:p@ss+word@{proxy.address}"}) == (True, REGION)
    assert seen and proxy.tunnels == ["aws.invalid:443"] * len(seen)
    assert not any(login in headers or "ss+word" in headers for headers in seen)

    refused = target.checkup(env={"https_proxy": f"http://me:wrong@{proxy.address}"})
    assert refused == (False, "the proxy wants another user and password in https_proxy (HTTP 407)")
