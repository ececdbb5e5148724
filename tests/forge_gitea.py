"""A real Gitea on loopback, reached through a `Server` so that requests can be seen and broken."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from fetched_tools import fetched
from forge_fakes import Pull
from forge_server import Reply, Server

_CONFIG = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[api]
MAX_RESPONSE_ITEMS = 2
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[mailer]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
"""
_HOP_BY_HOP = {"connection", "content-length", "transfer-encoding"}


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class RealGitea:
    kind = "gitea"
    owner = "acme"

    def __init__(self, server, client, token, reader_token):
        self.server = server
        self.client = client
        self.token = token
        self.reader_token = reader_token
        server.answer = self._forward

    def _forward(self, request):
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _HOP_BY_HOP}
        url = f"{self.client.base_url}".rstrip("/") + request.target
        sent = httpx.Request(request.method, url, headers=headers, content=request.body)
        reply = self.client.send(sent, stream=True)
        headers = {k: v for k, v in reply.headers.items() if k not in _HOP_BY_HOP}
        return Reply(reply.status_code, b"".join(reply.iter_raw()), headers)

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.client.request(method, f"/api/v1{path}", json=body, headers=headers)

    def create(self, name):
        body = {"name": name, "private": True, "default_branch": "main"}
        return self.call("POST", "/user/repos", body).raise_for_status().json()["full_name"]

    def pulls(self, project):
        rows = []
        while (reply := self.call("GET", f"/repos/{project}/pulls/{len(rows) + 1}")).is_success:
            rows.append(reply.json())
        assert reply.status_code == 404
        return [
            Pull(
                row["number"],
                row["head"]["label"],
                row["base"]["label"],
                row["title"],
                row["body"],
                row["draft"],
                "merged" if row["merged"] else row["state"],
                sorted(label["name"] for label in row["labels"]),
                head=row["head"]["sha"],
            )
            for row in rows
        ]

    def close(self, project, number):
        self.call(
            "PATCH", f"/repos/{project}/pulls/{number}", {"state": "closed"}
        ).raise_for_status()

    def describe(self, project, number, body):
        self.call("PATCH", f"/repos/{project}/pulls/{number}", {"body": body}).raise_for_status()

    def merge(self, project, number):
        path = f"/repos/{project}/pulls/{number}/merge"
        wait_for(lambda: self.call("POST", path, {"Do": "merge"}).is_success, "the merge")

    def protect(self, project, branch):
        rule = {"rule_name": branch, "enable_push": False}
        self.call("POST", f"/repos/{project}/branch_protections", rule).raise_for_status()

    def rename(self, project, name):
        """Not before Gitea has dealt with the first push, which it does by the old name."""
        wait_for(lambda: not self.call("GET", f"/repos/{project}").json()["empty"], "the push")
        reply = self.call("PATCH", f"/repos/{project}", {"name": name})
        return reply.raise_for_status().json()["full_name"]


@contextmanager
def running_gitea():
    """Gitea refuses to run as root, and `nobody` may be unable to reach the checkout or pytest's
    folders. So it runs from a copy of the program in a temporary folder of its own."""
    original = fetched("bin/gitea")
    with ExitStack() as stack:
        work = Path(tempfile.mkdtemp(prefix="ampfix-gitea-", dir="/tmp"))
        stack.callback(shutil.rmtree, work, ignore_errors=True)
        server = stack.enter_context(Server())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (work / "app.ini").write_text(_CONFIG.format(port=port, url=server.url))
        shutil.copy(original, work / "gitea")
        account = pwd.getpwuid(os.geteuid())
        how = {"cwd": work}
        if account.pw_uid == 0:
            account = pwd.getpwnam("nobody")
            how |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (work, *work.iterdir()):
                os.chown(path, account.pw_uid, account.pw_gid)
        path = os.pathsep.join(["/usr/bin", "/bin", os.environ["PATH"]])
        how["env"] = {"PATH": path, "HOME": str(work), "USER": account.pw_name}
        program = [work / "gitea", "--work-path", work, "--config", work / "app.ini"]

        def run(command):
            done = subprocess.run(
                [*program, *command.split()], capture_output=True, text=True, **how
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.split()[-1:]

        run("migrate")
        user = f"--username {RealGitea.owner}"
        run(
            f"admin user create {user} --email acme@example.invalid --random-password "
            "--must-change-password=false"
        )
        token = f"admin user generate-access-token {user} --raw"
        [writer] = run(f"{token} --token-name writer --scopes all")
        [reader] = run(f"{token} --token-name reader --scopes read:repository")

        log = stack.enter_context((work / "gitea.log").open("wb"))
        process = subprocess.Popen([*program, "web"], stdout=log, stderr=log, **how)
        stack.callback(process.wait)
        stack.callback(process.kill)
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
        stack.enter_context(client)

        def is_up():
            assert process.poll() is None, (work / "gitea.log").read_text()[-2000:]
            try:
                return client.get("/api/healthz").is_success
            except httpx.TransportError:
                return False

        wait_for(is_up, "Gitea to start")
        yield RealGitea(server, client, writer, reader)
