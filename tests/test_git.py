"""Patches, commits and branches, on real repositories."""

import os
import random

import pytest
from repositories import commit, git, plain_environment, repository, state, write  # noqa: F401
from saved_forms import FILES

from ampfix.errors import AmpfixError
from ampfix.git.branch import build_branch, check_name
from ampfix.git.commits import Identity, build_commits, foreign_commits, message
from ampfix.git.patch import patch
from ampfix.git.repository import Repository
from ampfix.git.snapshot import read_file, uncommitted, workspace_at
from ampfix.results import ChangeSet, FileChange, Finding, Place

BRANCH = "ampfix/mixed-precision"
ODD_NAMES = ["a b.py", "中文.py", 'q"t.py', "t\tb.py", "n\nl.py", "-d.py", "b\\s.py", "*.py"]
ODD_NAMES += [os.fsdecode(b"\xe9.py"), 'q" s.py']
SIGNER = """\
#!/bin/sh
cat >/dev/null
printf '\\n[GNUPG:] SIG_CREATED \\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\\nx\\n-----END PGP SIGNATURE-----\\n'
"""


def change_sets(folder, rules=("one", "two")):
    """Each rule adds a line to every file that HEAD has."""
    files = {p: s.data for p, s in workspace_at(Repository(folder), "HEAD").sources.items()}
    sets = []
    for rule in rules:
        changes = {p: FileChange(d, d + f"{rule} = 1\n".encode()) for p, d in files.items()}
        findings = tuple(Finding(rule, Place(path, 1), "A hazard.", "safe") for path in files)
        sets.append(ChangeSet(rule, "Add a line", "It is needed.", findings, changes))
        files = {path: change.after for path, change in changes.items()}
    return sets


def build(folder, name=BRANCH, rules=("one", "two")):
    opened = Repository(folder)
    return build_branch(opened, name, opened.head(), change_sets(folder, rules))


@pytest.fixture
def folder(tmp_path):
    return repository(tmp_path / "repo", {"a.py": "a = 0\n", "sub/b.py": "b = 0\n"})


def assert_applies(folder, changes):
    write(folder, {path: change.before for path, change in changes.items()})
    git(folder, "apply", stdin=patch(changes))
    assert {p: (folder / p).read_bytes() for p in changes} == {
        p: c.after for p, c in changes.items()
    }


def test_a_patch_applies_to_every_saved_form_and_name(folder):
    before, after = (
        "a = 'é'\nb = 2\n" + "c\n" * 9 + "d\n",
        "a = 'é'\nx\nb = 2\n" + "c\n" * 9 + "e\n",
    )
    changes = {f"{name}.py": FileChange(form(before), form(after)) for name, form in FILES.items()}
    assert_applies(folder, changes | dict.fromkeys(ODD_NAMES, changes["plain.py"]))


def test_a_patch_applies_to_repetitive_files(folder):
    rng, changes = random.Random(0), {}
    while len(changes) < 300:
        before = rng.choices([b"a\n", b"b\n", b"\n"], k=rng.randrange(1, 30))
        after = list(before)
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(after) + 1)
            after[at : at + rng.randrange(2)] = rng.choices([b"a\n", b"c\n"], k=rng.randrange(3))
        if before != after:
            changes[f"{len(changes)}.py"] = FileChange(b"".join(before), b"".join(after))
    assert_applies(folder, changes)


def test_a_patch_holds_only_the_changed_lines_of_a_long_log(folder):
    log = b"".join(b"step %d\n" % (number % 200) for number in range(20_000))
    change = FileChange((b"old\n" + log) * 3, (b"new\nmore\n" + log) * 3)
    changed = [line for line in patch({"a.py": change}).splitlines()[3:] if line[:1] in b"+-"]
    assert changed == [b"-old", b"+new", b"+more"] * 3
    assert_applies(folder, {"a.py": change})


def dirty(folder):
    git(write(folder, {"a.py": "staged\n"}), "add", "a.py")
    return write(folder, {"a.py": "unstaged\n", "new.py": ""})


def after(*command):
    def prepare(folder):
        git(folder, *command)
        return folder

    return prepare


def elsewhere(*command):
    def prepare(folder):
        git(folder, *(word.format(folder.as_uri()) for word in command), "../other")
        return folder.parent / "other"

    return prepare


SITUATIONS = {
    "dirty": dirty,
    "detached": after("switch", "-q", "--detach"),
    "sparse": after("sparse-checkout", "set", "--sparse-index", "nothing"),
    "split-index": after("update-index", "--split-index", "--index-version", "4"),
    "autocrlf": after("config", "core.autocrlf", "true"),
    "shallow": elsewhere("clone", "-q", "--depth", "1", "{}"),
    "bare": elsewhere("clone", "-q", "--bare", "{}"),
    "worktree": elsewhere("worktree", "add", "-q"),
    "sha256": lambda folder: repository(
        folder.parent / "other",
        {"a.py": "a = 0\n", "sub/b.py": "b = 0\n"},
        "--object-format=sha256",
    ),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_branch_is_built_without_touching_the_checkout(folder, situation):
    folder = SITUATIONS[situation](folder)
    before = state(folder) if situation != "bare" else None
    assert build(folder).state == "created"
    assert before is None or state(folder) == before
    assert (
        git(folder, "log", "--format=%s", f"HEAD..{BRANCH}") == "two: Add a line\none: Add a line"
    )
    assert git(folder, "show", f"{BRANCH}:a.py") == "a = 0\none = 1\ntwo = 1"
    assert git(folder, "show", f"{BRANCH}~:sub/b.py") == "b = 0\none = 1"


def test_modes_odd_names_and_line_ends_survive(folder):
    (folder / "a.py").chmod(0o755)
    (folder / "link.py").symlink_to("a.py")
    commit(folder, dict.fromkeys(ODD_NAMES, "x = 0\r\n"))
    git(write(folder, {".gitattributes": "*.py text\n"}), "add", ".gitattributes")
    git(folder, "commit", "-qm", "Normalise from now on")
    tip = build(folder).commits[-1].id
    assert git(folder, "diff", "--summary", "HEAD", tip) == ""
    for name in ODD_NAMES:
        assert read_file(Repository(folder), tip, name) == b"x = 0\r\none = 1\ntwo = 1\n"
    assert read_file(Repository(folder), tip, "link.py") is None


def test_no_hook_runs(folder):
    for hook in ("reference-transaction", "post-index-change", "pre-commit", "post-commit"):
        write(folder, {f".git/hooks/{hook}": "#!/bin/sh\ntouch ran\n"})
        (folder / ".git/hooks" / hook).chmod(0o755)
    build(folder)
    assert not (folder / "ran").exists()


def test_a_second_run_keeps_the_branch_and_a_new_base_rebuilds_it(folder, monkeypatch):
    first = build(folder)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2031-01-01T00:00:00")
    second = build(folder)
    assert (second.state, second.commits) == ("unchanged", first.commits)
    assert build(folder, rules=["one"]).state == "rebuilt"
    head = commit(folder, {"c.py": ""})
    assert build(folder).state == "rebuilt"
    assert git(folder, "rev-parse", f"{BRANCH}~2") == head


def test_the_branch_is_rebuilt_after_its_base_was_rewritten(folder):
    commit(folder, {"c.py": ""})
    build(folder)
    git(folder, "commit", "-q", "--amend", "-m", "Reworded")
    assert build(folder).state == "rebuilt"


@pytest.mark.parametrize("how", ["added", "amended", "reworded"])
def test_a_persons_commit_is_never_discarded(folder, how):
    build(folder)
    git(folder, "switch", "-q", BRANCH)
    if how == "reworded":
        text = git(folder, "log", "-1", "--format=%B").replace("It is needed.", "We need it.")
        git(folder, "commit", "-q", "--amend", "-m", text)
    else:
        git(write(folder, {"a.py": "mine = 1\n"}), "add", "a.py")
        git(folder, "commit", "-q", *(["-m", "Mine"] if how == "added" else ["--amend", "-C", "@"]))
    tip = git(folder, "rev-parse", "HEAD")
    git(folder, "switch", "-q", "main")
    assert [found.id for found in foreign_commits(Repository(folder), BRANCH, "main")] == [tip]
    with pytest.raises(AmpfixError, match=f"someone else made or amended .{tip[:7]}"):
        build(folder)
    assert git(folder, "rev-parse", BRANCH) == tip
    git(folder, "merge", "-q", BRANCH)
    assert build(folder).state == "rebuilt"


def test_a_persons_commit_beneath_ours_is_not_discarded(folder):
    first, second = build(folder).commits
    git(folder, "switch", "-q", "--detach", first.id)
    git(folder, "commit", "-q", "--amend", "-m", "Mine")
    git(folder, "cherry-pick", second.id)
    git(folder, "branch", "-f", BRANCH)
    git(folder, "switch", "-q", "main")
    with pytest.raises(AmpfixError, match="Mine"):
        build(folder)


@pytest.mark.parametrize(
    ("command", "name", "reason"),
    [
        (["branch", "develop"], "develop", "someone else"),
        (["status"], "main", "checked out"),
        (["worktree", "add", "-qb", BRANCH, "../other"], BRANCH, "checked out"),
        (["branch", "ampfix"], BRANCH, "beside ampfix"),
        (["branch", "fix/a"], "fix", "beside fix/a"),
    ],
)
def test_a_branch_that_is_in_the_way_is_left_alone(folder, command, name, reason):
    git(folder, *command)
    refs = git(folder, "for-each-ref")
    with pytest.raises(AmpfixError, match=reason):
        build(folder, name)
    assert git(folder, "for-each-ref") == refs


@pytest.mark.parametrize("is_linked", [False, True], ids=["here", "linked"])
@pytest.mark.parametrize("activity", ["rebased", "bisected"])
def test_a_branch_is_left_alone_while_git_works_on_it(folder, activity, is_linked):
    build(folder)
    commit(folder, {"moved.txt": ""})
    place = folder.with_name(f"{folder.name}-linked") if is_linked else folder
    git(folder, *(["worktree", "add", "-q", place] if is_linked else ["switch", "-q"]), BRANCH)
    if activity == "rebased":
        git(place, "-c", "sequence.editor=sed -i.old 1s/pick/edit/", "rebase", "-i", "main")
    else:
        git(place, "bisect", "start", "HEAD", "HEAD~2")
    with pytest.raises(AmpfixError, match=f"is being {activity}"):
        build(folder, rules=("three",))
    git(place, *(["rebase", "--continue"] if activity == "rebased" else ["bisect", "reset"]))
    assert git(place, "branch", "--show-current") == BRANCH


@pytest.mark.parametrize("name", ["", "a b", "a..b", "-f", "HEAD", "a.lock"])
def test_a_bad_branch_name(folder, name):
    with pytest.raises(AmpfixError, match="not a valid branch name"):
        check_name(Repository(folder), name)


def test_an_author_stands_in_for_a_missing_identity(folder, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    with pytest.raises(AmpfixError, match=r"user\.name and user\.email"):
        build(folder)
    author = Identity("Bot", "bot@example.com")
    made = build_commits(Repository(folder), "HEAD", change_sets(folder), author=author)
    assert git(folder, "log", "-1", "--format=%an %ce", made[-1].id) == "Bot bot@example.com"


def test_commits_are_signed_when_git_is_set_to(folder, tmp_path):
    signer = write(tmp_path, {"sign": SIGNER}) / "sign"
    signer.chmod(0o755)
    git(folder, "config", "commit.gpgsign", "true")
    git(folder, "config", "gpg.program", str(signer))
    build(folder)
    assert "gpgsig -----BEGIN PGP SIGNATURE-----" in git(folder, "cat-file", "commit", BRANCH)
    assert build(folder).state == "unchanged"
    git(folder, "config", "gpg.program", "false")
    with pytest.raises(AmpfixError, match="sign"):
        build(folder, "other")


def test_a_message_says_why_and_where_and_keeps_the_users_text_inert():
    place = Place("@team/\x1b[2J\nfixes #1.py", 3)
    finding = Finding("r", place, "Cast `x` [skip ci].", "unsafe", changes_float32=True)
    text = message(ChangeSet("r", "Do it", "Because\nof this.", (finding,), {}))
    assert text.replace("\u200b", "|") == (
        "r: Do it\n\nBecause of this.\n\n"
        "- @|team/\\x1b[2J\\nfixes #|1.py:3 (unsafe; changes float32 results)\n"
        "  Cast `x` [|skip ci].\n"
    )


def test_uncommitted_python_is_listed_without_touching_the_index(folder):
    commit(folder, {".gitignore": "hidden.py\n"})
    write(dirty(folder), {"notes.txt": "", "sub/n.ipynb": "", "venv/x.py": "", "hidden.py": ""})
    before, opened = state(folder), Repository(folder)
    assert uncommitted(opened) == ["a.py", "new.py", "sub/n.ipynb"]
    assert uncommitted(opened, ["sub", "hidden.py"]) == ["hidden.py", "sub/n.ipynb"]
    assert state(folder) == before
