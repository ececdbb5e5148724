"""Stand-ins for GitHub and GitLab: their APIs in front of real git repositories, served over HTTP.

They and `forge_gitea.RealGitea` offer the tests the same few methods, which do what a person
would do on the forge's web pages.
"""

import os
import re
import secrets
import subprocess
from base64 import b64decode
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

import github_openapi
from forge_server import Reply, Server

PAGE = 2
"""Small, so that every scenario with a few pull requests needs paging."""


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    title: str
    body: str | None
    draft: bool = False
    state: str = "open"
    labels: list = field(default_factory=list)
    from_fork: bool = False
    head: str = ""


def git(folder, *arguments):
    """Git, as a person."""
    person = ["-c", "user.name=Test User", "-c", "user.email=user@example.invalid"]
    environ = {name: value for name, value in os.environ.items() if name != "GIT_DIR"}
    done = subprocess.run(
        ["git", *person, "-C", folder, *arguments], capture_output=True, env=environ
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


class _Fake:
    def __init__(self, folder):
        self.folder = folder
        self.token = f"write-{secrets.token_hex(16)}"
        self.reader_token = f"read-{secrets.token_hex(16)}"
        self.server = Server(self._answer)
        self.projects = {}
        self.moved = {}

    def create(self, name):
        project = f"{self.owner}/{name}"
        bare = self.folder / f"{project}.git"
        git(self.folder, "init", "--quiet", "--bare", "--initial-branch=main", bare)
        self.projects[project] = []
        return project

    def pulls(self, project):
        return [pull for pull in self.projects[project] if not pull.from_fork]

    def close(self, project, number):
        self.projects[project][number - 1].state = "closed"

    def describe(self, project, number, body):
        self.projects[project][number - 1].body = body

    def merge(self, project, number):
        pull = self.projects[project][number - 1]
        git(self.folder / f"{project}.git", "update-ref", f"refs/heads/{pull.base}", pull.branch)
        pull.state = "merged"

    def protect(self, project, branch):
        hook = self.folder / f"{project}.git/hooks/update"
        refuse = f'echo "{self.protected}"; exit 1'
        hook.write_text(f'#!/bin/sh\nif [ "$1" = refs/heads/{branch} ]; then {refuse}; fi\n')
        hook.chmod(0o755)

    def rename(self, project, name):
        new = f"{self.owner}/{name}"
        (self.folder / f"{project}.git").rename(self.folder / f"{new}.git")
        self.projects[new] = self.projects.pop(project)
        self.moved[project] = new
        return new

    def _id(self, project):
        return 100 + list(self.projects).index(project)

    def _tip(self, project, branch):
        listing = ("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
        return git(self.folder / f"{project}.git", *listing)

    def _twin(self, project, branch):
        return any(p.state == "open" and p.branch == branch for p in self.pulls(project))

    def _add(self, project, *fields):
        pull = Pull(len(self.projects[project]) + 1, *fields)
        pull.head = self._tip(project, pull.branch)
        self.projects[project].append(pull)
        return pull

    def _page(self, request, rows):
        page = int(request.query.get("page", 1))
        headers = {}
        if len(rows) > page * PAGE:
            query = urlencode(request.query | {"page": page + 1})
            headers["Link"] = f'<{self.server.url}{request.path}?{query}>; rel="next"'
        return Reply(200, rows[::-1][(page - 1) * PAGE : page * PAGE], headers)

    def _answer(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if request.is_api:
            return self._api(request, token if scheme == "Bearer" else None)
        token = b64decode(token).decode().partition(":")[2] if scheme == "Basic" else None
        if token not in (self.token, self.reader_token):
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        if token != self.token and "git-receive-pack" in request.target:
            return Reply(403, b"Write access to repository not granted.\n")
        reply = self._git(request)
        if request.writes:
            self._follow_branches(request.path.partition(".git/")[0].lstrip("/"))
        return reply

    def _follow_branches(self, project):
        """An open pull request moves with its branch, and closes when that is deleted."""
        for pull in self.pulls(project):
            if pull.state == "open":
                tip = self._tip(project, pull.branch)
                pull.head, pull.state = tip or pull.head, "open" if tip else "closed"

    def _git(self, request):
        environ = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "user",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        command = ["git", "http-backend"]
        done = subprocess.run(command, input=request.body, env=environ, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200").split()[0]), body, headers)


class FakeGitHub(_Fake):
    """GitHub Enterprise Server. Every request and reply is checked against the OpenAPI file."""

    kind = "github"
    owner = "acme"
    protected = "error: GH006: Protected branch update failed."

    def __init__(self, folder):
        github_openapi.filled("label", {})  # Skips here, and not in the server, without the file.
        super().__init__(folder)

    def _api(self, request, token):
        path = request.path.removeprefix("/api/v3")
        github_openapi.check_request(request.method, path, request.query, request.body)
        reply = self._route(request, path, token)
        github_openapi.check_reply(request.method, path, reply.status, reply.body)
        return reply

    def _route(self, request, path, token):
        project, rest = re.fullmatch(r"/repos/([^/]+/[^/]+)/?(.*)", path).groups()
        if token not in (self.token, self.reader_token):
            return Reply(401, {"message": "Bad credentials"})
        if project in self.moved:
            location = f"{self.server.url}/api/v3/repos/{self.moved[project]}"
            return Reply(301, {"message": "Moved Permanently"}, {"Location": location})
        if project not in self.projects:
            return Reply(404, {"message": "Not Found"})
        if request.method != "GET" and token != self.token:
            return Reply(403, {"message": "Resource not accessible by personal access token"})
        match request.method, rest.split("/"):
            case "GET", [""]:
                return Reply(200, github_openapi.filled("full-repository", self._repo(project)))
            case "GET", ["pulls"]:
                state, head = request.query.get("state", "open"), request.query.get("head")
                rows = [
                    self._row(project, pull, "pull-request-simple")
                    for pull in self.projects[project]
                    if state in ("all", "open" if pull.state == "open" else "closed")
                    and head in (None, f"{self.owner}:{pull.branch}")
                ]
                return self._page(request, rows)
            case "POST", ["pulls"]:
                return self._open(project, request.json)
            case "PATCH", ["pulls", number]:
                pull = self.projects[project][int(number) - 1]
                vars(pull).update(request.json)
                return Reply(200, self._row(project, pull))
            case "POST", ["issues", number, "labels"]:
                pull = self.projects[project][int(number) - 1]
                pull.labels = sorted({*pull.labels, *request.json["labels"]})
                return Reply(
                    200, [github_openapi.filled("label", {"name": n}) for n in pull.labels]
                )
        raise AssertionError(f"unexpected {request.method} {path}")

    def _open(self, project, data):
        if self._twin(project, data["head"]):
            return self.invalid(f"A pull request already exists for {self.owner}:{data['head']}.")
        if not self._tip(project, data["head"]):
            return self.invalid("head is invalid")
        if len(data["body"]) > 65_536:
            return self.invalid("body is too long (maximum is 65536 characters)")
        fields = [data[key] for key in ("head", "base", "title", "body")]
        return Reply(201, self._row(project, self._add(project, *fields, data.get("draft", False))))

    @staticmethod
    def invalid(message):
        errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
        return Reply(
            422, {"message": "Validation Failed", "documentation_url": "", "errors": errors}
        )

    def _repo(self, project):
        return {
            "id": self._id(project),
            "full_name": project,
            "default_branch": "main",
            "html_url": f"{self.server.url}/{project}",
            "clone_url": f"{self.server.url}/{project}.git",
        }

    def _row(self, project, pull, schema="pull-request"):
        repo = self._repo(project)
        values = {
            "number": pull.number,
            "html_url": f"{self.server.url}/{project}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2020-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body,
            "draft": pull.draft,
            "labels": [{"name": name} for name in pull.labels],
            "head": {
                "ref": pull.branch,
                "sha": pull.head,
                "repo": repo | {"id": 1} if pull.from_fork else repo,
            },
            "base": {"ref": pull.base, "repo": repo},
        }
        return github_openapi.filled(schema, values)


class FakeGitLab(_Fake):
    """Self-managed GitLab, with its projects in a subgroup."""

    kind = "gitlab"
    owner = "acme/research"
    protected = "GitLab: You are not allowed to push code to protected branches on this project."

    def _api(self, request, token):
        name, *rest = request.path.removeprefix("/api/v4/projects/").split("/")
        if token not in (self.token, self.reader_token):
            return Reply(401, {"message": "401 Unauthorized"})
        project = {str(self._id(p)): p for p in self.projects}.get(name, unquote(name))
        if project in self.moved:
            location = f"{self.server.url}/api/v4/projects/{self._id(self.moved[project])}"
            return Reply(301, headers={"Location": location}) if not rest else Reply(405)
        if project not in self.projects:
            return Reply(404, {"message": "404 Project Not Found"})
        if request.method != "GET" and token != self.token:
            return Reply(403, {"error": "insufficient_scope"})
        match request.method, rest:
            case "GET", []:
                url = f"{self.server.url}/{project}"
                links = {"web_url": url, "http_url_to_repo": f"{url}.git"}
                return Reply(200, {"id": self._id(project), "default_branch": "main", **links})
            case "GET", ["merge_requests"]:
                rows = [self._row(project, pull) for pull in self.projects[project]]
                for key in ("state", "source_branch"):
                    if request.query.get(key, "all") != "all":
                        rows = [row for row in rows if row[key] == request.query[key]]
                return self._page(request, rows)
            case "POST", ["merge_requests"]:
                return self._open(project, request.json)
            case "PUT", ["merge_requests", iid]:
                pull, data = self.projects[project][int(iid) - 1], request.json
                pull.body = data.pop("description", pull.body)
                pull.state = {"close": "closed", None: pull.state}[data.pop("state_event", None)]
                pull.labels = sorted({*pull.labels, *data.pop("add_labels", "").split(",")} - {""})
                assert not data, f"unexpected fields {data}"
                return Reply(200, self._row(project, pull))
        raise AssertionError(f"unexpected {request.method} {request.path}")

    def _open(self, project, data):
        if self._twin(project, data["source_branch"]):
            return Reply(409, {"message": ["Another open merge request already exists"]})
        if not self._tip(project, data["source_branch"]):
            return Reply(400, {"message": {"source_branch": ["does not exist"]}})
        fields = [data[key] for key in ("source_branch", "target_branch", "title", "description")]
        pull = self._add(project, *fields, data["title"].startswith("Draft:"))
        return Reply(201, self._row(project, pull))

    def _row(self, project, pull):
        return {
            "id": 9000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.server.url}/{project}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body,
            "labels": pull.labels,
            "sha": pull.head,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 1 if pull.from_fork else self._id(project),
        }
