"""Recognising hosts and choosing their tokens. These are pure functions: nothing is sent."""

import pytest

from ampfix.errors import AmpfixError
from ampfix.forges.address import Locator
from ampfix.forges.remote import parse, without_credentials
from ampfix.forges.tokens import Keyring

GITHUB, GITLAB = "https://github.com/o/r", "git@gitlab.com:o/r.git"
ONE, TWO = "https://one.example/o/r", "https://two.example/o/r"
RESIDENT = "https://acme.ghe.com/o/r"
ACTIONS = {"GITHUB_API_URL": "https://one.example/api/v3"}
GITEA_ACTIONS = {"GITHUB_API_URL": "https://one.example/api/v1"}


def locate(url, forge=None, api_url=None, environ=None):
    remote = parse(url)
    return Locator([remote], forge, api_url, environ or {}).locate(remote)


def keyring(urls, environ, forge=None, api_url=None):
    remotes = [parse(url) for url in urls]
    locator = Locator(remotes, forge, api_url, environ)
    return Keyring(environ, [locator.locate(remote) for remote in remotes], locator.named_site)


@pytest.mark.parametrize(
    ("url", "kind", "api", "project"),
    [
        ("https://github.com/o/r.git", "github", "https://api.github.com", "o/r"),
        ("https://me:pw@GitHub.com:443/o/r/", "github", "https://api.github.com", "o/r"),
        ("git@github.com:o/r.js.git", "github", "https://api.github.com", "o/r.js"),
        ("ssh://git@ssh.github.com:443/o/r.git", "github", "https://api.github.com", "o/r"),
        ("me@acme.ghe.com:o/r.git", "github", "https://api.acme.ghe.com", "o/r"),
        ("https://gitlab.com/g/sub/r.git", "gitlab", "https://gitlab.com/api/v4", "g/sub/r"),
        ("git@gitlab.com:g/sub/r.git", "gitlab", "https://gitlab.com/api/v4", "g/sub/r"),
        ("ssh://git@codeberg.org/o/r.git", "gitea", "https://codeberg.org/api/v1", "o/r"),
        ("https://gitea.com/o/r", "gitea", "https://gitea.com/api/v1", "o/r"),
    ],
)
def test_well_known_hosts(url, kind, api, project):
    address = locate(url)
    assert (address.kind, address.api_url, address.project) == (kind, api, project)


@pytest.mark.parametrize(
    ("url", "forge", "api_url", "api", "project"),
    [
        (ONE, "github", None, "https://one.example/api/v3", "o/r"),
        ("ssh://git@h.test:2222/g/s/r.git", "gitlab", None, "https://h.test/api/v4", "g/s/r"),
        ("http://h.test:3000/git/o/r.git", "gitea", None, "http://h.test:3000/git/api/v1", "o/r"),
        ("http://[::1]:3000/o/r.git", "gitea", None, "http://[::1]:3000/api/v1", "o/r"),
        (
            "https://h.test/x/g/r",
            None,
            "https://h.test/x/api/v4/",
            "https://h.test/x/api/v4",
            "g/r",
        ),
        ("work:o/r.git", "gitea", "https://h.test", "https://h.test/api/v1", "o/r"),
        ("/srv/git/o/r.git", "github", "https://h.test/api/v3", "https://h.test/api/v3", "o/r"),
    ],
)
def test_other_hosts(url, forge, api_url, api, project):
    address = locate(url, forge, api_url)
    assert (address.api_url, address.project) == (api, project)


@pytest.mark.parametrize(
    ("variable", "kind", "version"),
    [
        ("GITHUB_API_URL", "github", 3),
        ("GITHUB_API_URL", "gitea", 1),
        ("CI_API_V4_URL", "gitlab", 4),
    ],
)
def test_a_ci_job_knows_its_own_server_and_no_other(variable, kind, version):
    environ = {variable: f"https://one.example/api/v{version}"}
    assert locate(ONE, environ=environ).kind == kind
    with pytest.raises(AmpfixError, match="--forge"):
        locate(TWO, environ=environ)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("https://github.com.one.example/o/r", "--forge"),
        ("https://github.com@one.example/o/r", "which forge one.example is"),
        ("/srv/git/r.git", "--api-url"),
        ("https://github.com/o", "not the address of a repository"),
        ("https://github.com/o/r/tree/main", "not the address of a repository"),
        ("https://gitlab.com/o/r/-/tree/main", "not the address of a repository"),
        ("https://github.com/o/../r", "not an HTTP or SSH"),
        ("https://me:secret@one.example:port/o/r", "not an HTTP or SSH"),
        ("https://me:secret/1@one.example/o/r", "not an HTTP or SSH"),
        ("ssh://me:secret@one.example/o/r", "not an HTTP or SSH"),
        ("ssh://-option/o/r", "not an HTTP or SSH"),
        ("ext::helper", "not an HTTP or SSH"),
        ("ftp://one.example/o/r", "not an HTTP or SSH"),
    ],
)
def test_bad_addresses(url, words):
    with pytest.raises(AmpfixError, match=words) as error:
        locate(url)
    assert "secret" not in str(error.value)


def test_credentials_in_a_url_are_neither_used_nor_shown():
    url = "https://me:secret@one.example/o/r.git?token=secret"
    assert locate(url, "gitea").git_url == without_credentials(url) == f"{ONE}.git"


def test_git_carries_the_token_only_to_the_forge_and_never_with_less_protection():
    api = "https://one.example/api/v1"
    assert locate(ONE, api_url=api).git_on_forge
    assert not locate(TWO, api_url=api).git_on_forge
    assert not locate("http://one.example/o/r", api_url=api).git_on_forge
    assert not locate("git@one.example:o/r", api_url=api).git_on_forge
    assert locate("http://github.com/o/r").git_url == "https://github.com/o/r.git"


@pytest.mark.parametrize(
    ("urls", "options", "variables", "expected"),
    [
        ([GITHUB], {}, "AMPFIX_TOKEN GITHUB_TOKEN", ["AMPFIX_TOKEN"]),
        ([GITHUB, "git@ssh.github.com:o/x"], {}, "AMPFIX_TOKEN", ["AMPFIX_TOKEN"] * 2),
        ([GITHUB], {}, "GH_TOKEN", ["GH_TOKEN"]),
        ([GITHUB], {}, "GITHUB_TOKEN GH_TOKEN", ["GH_TOKEN"]),
        ([RESIDENT], {}, "GH_ENTERPRISE_TOKEN", [None]),
        ([RESIDENT, GITHUB], {}, "GH_ENTERPRISE_TOKEN GH_TOKEN", ["GH_TOKEN"] * 2),
        ([GITHUB], {}, "GITLAB_TOKEN GITEA_TOKEN GH_ENTERPRISE_TOKEN", [None]),
        ([ONE], {"forge": "github"}, "GITHUB_TOKEN GH_ENTERPRISE_TOKEN", ["GH_ENTERPRISE_TOKEN"]),
        ([ONE], {"forge": "gitea"}, "GITHUB_TOKEN FORGEJO_TOKEN", ["FORGEJO_TOKEN"]),
        ([GITHUB, GITLAB], {}, "AMPFIX_TOKEN", [None, None]),
        (
            [GITHUB, GITLAB, "https://codeberg.org/o/r"],
            {},
            "GITHUB_TOKEN GITLAB_TOKEN GITEA_TOKEN",
            ["GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"],
        ),
        (["https://gitea.com/o/r", "https://codeberg.org/o/r"], {}, "GITEA_TOKEN", [None, None]),
        ([ONE, GITHUB], {"forge": "github"}, "GITHUB_TOKEN", [None, "GITHUB_TOKEN"]),
        ([ONE, GITLAB], {"forge": "github"}, "GITHUB_TOKEN", [None, None]),
        ([ONE, TWO], {"forge": "gitea"}, "AMPFIX_TOKEN GITEA_TOKEN", [None, None]),
        (
            [ONE, TWO, GITHUB],
            {"forge": "github", "api_url": "https://two.example/api/v3"},
            "AMPFIX_TOKEN GITHUB_TOKEN",
            [None, "AMPFIX_TOKEN", "GITHUB_TOKEN"],
        ),
        (
            ["https://a.b.test/o/r", "https://a-b.test/o/r", "https://a_b.test/o/r"],
            {"forge": "gitea"},
            "AMPFIX_TOKEN_A_B_TEST",
            ["AMPFIX_TOKEN_A_B_TEST", None, None],
        ),
    ],
)
def test_each_host_gets_the_token_meant_for_it(urls, options, variables, expected):
    ring = keyring(urls, {name: f"{name}\n" for name in variables.split()}, **options)
    tokens = [ring.find(address) for address in ring.addresses]
    assert [token and token.secret for token in tokens] == expected


@pytest.mark.parametrize("home", [ACTIONS, GITEA_ACTIONS, {"GH_HOST": "one.example"}])
def test_a_token_with_a_declared_home_stays_there(home):
    environ = home | {"GITHUB_TOKEN": "secret"}
    for url, sent in [(ONE, True), (TWO, False), (GITHUB, "GH_HOST" in home)]:
        ring = keyring([url], environ, "github")
        assert bool(ring.find(ring.addresses[0])) == sent


def test_gh_host_takes_the_enterprise_token_and_leaves_github_its_own():
    environ = {"GH_HOST": "one.example", "GH_TOKEN": "public", "GH_ENTERPRISE_TOKEN": "own"}
    ring = keyring([ONE, GITHUB], environ, "github")
    assert [ring.find(address).secret for address in ring.addresses] == ["own", "public"]


def test_a_jobs_token_goes_to_no_other_host_of_github():
    ring = keyring(
        [GITHUB, RESIDENT], {"GITHUB_API_URL": "https://api.github.com", "GH_TOKEN": "t"}
    )
    assert [bool(ring.find(address)) for address in ring.addresses] == [True, False]


def test_a_host_without_a_token_is_told_which_variable_to_set():
    ring = keyring([ONE, "https://my-git.example:3000/o/r"], {"AMPFIX_TOKEN": "secret"}, "gitea")
    advice = ring.missing(ring.addresses[1])
    assert "set AMPFIX_TOKEN_MY__GIT_EXAMPLE_3000 (AMPFIX_TOKEN was not sent" in advice


@pytest.mark.parametrize("secret", ["sec\nret", "sec ret", "secrét"])
def test_a_malformed_token_is_not_shown(secret):
    ring = keyring([GITHUB], {"GH_TOKEN": secret})
    with pytest.raises(AmpfixError, match=r"^GH_TOKEN holds") as error:
        ring.find(ring.addresses[0])
    assert "sec" not in str(error.value) + repr(ring)
