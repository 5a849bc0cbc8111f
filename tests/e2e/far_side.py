"""Real migration targets on loopback: a second cluster, with an sshd and a slurmrestd in front of it."""
import fcntl
import http.client
import http.server
import json
import os
import select
import socket
import ssl
import subprocess
import threading
import traceback

from harness import IDENTITY, ROOT, Testbed, wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def far_cluster():
    """One for all tests; with-testbed takes it down."""
    with open(ROOT / "far.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        key = ROOT / "jwt.key"
        if not key.exists():
            key.write_bytes(os.urandom(32))
            key.chmod(0o600)
        return Testbed(f"AuthAltTypes=auth/jwt\nAuthAltParameters=jwt_key={key}", name="far")


def certificate(user, name="localhost"):
    """The paths of a new self-signed certificate and its key."""
    paths = [user.folder / f"{name}.{suffix}" for suffix in ("crt", "key")]
    options = f"-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 1 -subj /CN={name}".split()
    user.out("openssl", "req", *options, "-addext", f"subjectAltName=DNS:{name}", "-out", paths[0], "-keyout", paths[1])
    return paths


class Daemon:
    def start(self, command, env):
        self.process = subprocess.Popen(command, env=env, cwd="/", stderr=subprocess.DEVNULL, **IDENTITY)
        wait_for(lambda: accepts(self.port), command[0], 30)

    def close(self):
        self.process.terminate()
        self.process.wait()


class Sshd(Daemon):
    """Lets `user` log in as `far`, an account on the far cluster."""

    def __init__(self, user, far):
        self.port = free_port()
        for key in ("host-key", "key"):
            far.out("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        login, uid, gid = (far.out("id", option).strip() for option in ("-un", "-u", "-g"))
        far.mkdir("shims")
        session = far.env | {"PATH": f"{far.folder}/shims:/usr/bin:/bin", "SACCT_FORMAT": "User"}
        session.pop("SFIT_HOME")
        settings = " ".join(f"{name}={value}" for name, value in session.items())
        config = far.write(
            "sshd.conf",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {far.folder}/host-key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {far.folder}/key.pub\nUsePAM no\nSetEnv {settings}\n",
        )
        accounts = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(far.write("passwd", f"{login}:x:{uid}:{gid}::{far.folder}:/bin/sh\n")),
            "NSS_WRAPPER_GROUP": "/etc/group",
        }
        self.start(["/usr/sbin/sshd", "-D", "-e", "-f", config], accounts)
        known = user.write("known hosts", f"[127.0.0.1]:{self.port} {far.read('host-key.pub')}")
        options = ["-F/dev/null", f"-p{self.port}", f"-i{far.folder}/key", f'-oUserKnownHostsFile="{known}"']
        self.settings = f'host = "127.0.0.1"\nssh = {json.dumps(["ssh", *options])}\n'


class Slurmrestd(Daemon):
    def __init__(self, far):
        self.port = free_port()
        command = ["slurmrestd", "-a", "rest_auth/jwt", "-s", "openapi/v0.0.38,openapi/v0.0.37"]
        self.start([*command, f"127.0.0.1:{self.port}"], far.env | {"SLURM_JWT": "daemon"})

    def answer(self, method, path, headers, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body or None, dict(headers))
        response = connection.getresponse()
        return response.status, {"Content-Type": "application/json"}, response.read()


class Server:
    """Serves `answer(method, path, headers, body)` over TLS, with faults on demand.

    A fault is a part of "METHOD path" and what befalls the next such request: an HTTP status, given without
    acting on it; "lost", when it is acted on and the connection then closed; "cut", half-way through the
    answer; or a function that is called after it is acted on, and before it is answered.
    """

    def __init__(self, answer, keys):
        self.faults = []
        self.requests = []
        self.errors = []
        server = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                line = f"{self.command} {self.path}"
                server.requests.append(line)
                fault = server.take_fault(line)
                try:
                    status, headers, content = (
                        (fault, {}, b"{}")
                        if isinstance(fault, int)
                        else answer(self.command, self.path, self.headers, body)
                    )
                except Exception:
                    server.errors.append(f"{line}: {traceback.format_exc()}")
                    raise
                if callable(fault):
                    fault()
                self.close_connection = self.close_connection or fault in ("lost", "cut")
                if fault == "lost":
                    return
                self.send_response(status)
                for name, value in ({"Content-Length": len(content)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

            def log_message(self, *_):
                pass

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*keys)
        self.httpd = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.httpd.socket = context.wrap_socket(self.httpd.socket, server_side=True, do_handshake_on_connect=False)
        self.httpd.handle_error = lambda *_: None
        self.url = f"https://localhost:{self.httpd.server_port}"
        threading.Thread(target=self.httpd.serve_forever, daemon=True).start()

    def take_fault(self, line):
        for fault in self.faults:
            if fault[0] in line:
                self.faults.remove(fault)
                return fault[1]
        return None

    def close(self):
        self.httpd.shutdown()
        self.httpd.server_close()
        assert not self.errors, self.errors[:3]


class Proxy:
    """Tunnels to `server`, whatever host is asked for, if the Proxy-Authorization header is `authorization`."""

    def __init__(self, server, authorization):
        self.tunnels = tunnels = []

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_CONNECT(self):
                admitted = self.headers["Proxy-Authorization"] == authorization
                self.send_response(200 if admitted else 407)
                self.send_header("Content-Length", 0)
                self.end_headers()
                self.close_connection = admitted
                if not admitted:
                    return
                tunnels.append(self.path)
                with socket.create_connection(("127.0.0.1", server.httpd.server_port)) as far:
                    other = {far: self.connection, self.connection: far}
                    while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                        other[end].sendall(data)

            def log_message(self, *_):
                pass

        self.httpd = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.httpd.handle_error = lambda *_: None
        self.address = f"127.0.0.1:{self.httpd.server_port}"
        threading.Thread(target=self.httpd.serve_forever, daemon=True).start()

    def close(self):
        self.httpd.shutdown()
        self.httpd.server_close()


def cloud_node_testbed():
    """A cluster whose partition `cloud` has one node, which is off until a job needs it."""
    port = free_port()
    folder = ROOT / f"slurm-cloud{port}"
    aim = "".join(
        f"export {name}={os.environ[name]}\n" for name in ("LD_PRELOAD", "NSS_WRAPPER_HOSTNAME") if name in os.environ
    )
    # Slurm reckons a node's boot time in whole seconds, and ignores a node that seems to have booted before it was
    # asked to. So this one takes a moment.
    programs = {
        "resume": f"{aim}export SLURM_CONF={folder}/etc/slurm.conf\nmkdir -p {folder}/spool/c1\nsleep 3\n"
        f"/usr/bin/setsid /usr/bin/env --default-signal /usr/sbin/slurmd -D -b -N c1 "
        f"</dev/null >{folder}/log/c1.out 2>&1 &",
        "suspend": f"[ ! -s {folder}/spool/c1.pid ] || kill $(cat {folder}/spool/c1.pid)",
    }
    for name, text in programs.items():
        (ROOT / f"{name}{port}").write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n")
        (ROOT / f"{name}{port}").chmod(0o755)
    host = subprocess.check_output(["hostname", "-s"], text=True).strip()
    testbed = Testbed(
        f"NodeName=c1 NodeHostname={host} NodeAddr={socket.gethostbyname(host)} Port={port} CPUs=8 RealMemory=524288 "
        f"State=CLOUD\nPartitionName=cloud Nodes=c1 MaxTime=7-0 SuspendTime=600\nResumeProgram={ROOT}/resume{port}\n"
        f"SuspendProgram={ROOT}/suspend{port}\nResumeTimeout=120\nSuspendTimeout=5",
        name=f"cloud{port}",
    )
    testbed.suspend = ROOT / f"suspend{port}"
    return testbed
