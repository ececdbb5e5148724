"""The Python API. The command line is a thin layer over it.

    from ampfix import api

    run = api.analyse(["src"], api.load_settings(["src"], unsafe=True))
    for finding in run.result.findings:
        print(finding.place, finding.message)
    run.write()

Bad input raises `AmpfixError`. Only `Run.write`, `migrate` and `recover` change anything.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ampfix import config
from ampfix.errors import AmpfixError
from ampfix.results import Finding, Result, Skipped
from ampfix.rule import Rule
from ampfix.settings import Settings
from ampfix.sources import discovery, writing
from ampfix.sources.workspace import Workspace

if TYPE_CHECKING:
    from ampfix.engine import Progress, Reviewer
    from ampfix.git.branch import Branch

Paths = Sequence[str | os.PathLike[str]]

DEFAULT_BRANCH = "ampfix/mixed-precision"
ENABLE_RULE = "enable-amp"


@dataclass(frozen=True, slots=True)
class Run:
    """What was read, what was asked, and what came of it."""

    workspace: Workspace
    settings: Settings
    rules: tuple[Rule, ...]
    result: Result
    warnings: tuple[str, ...] = ()
    branch: Branch | None = None
    """The branch that `migrate` built, if there was anything to fix."""
    known: tuple[Finding, ...] = ()
    """The findings that are missing from `result`, as the revision given as `since` had them."""

    @property
    def unchecked_rules(self) -> tuple[str, ...]:
        """The rules of the default set that did not run."""
        ran = {rule.name for rule in self.rules}
        return tuple(rule.name for rule in choose_rules(Settings()) if rule.name not in ran)

    @property
    def is_complete(self) -> bool:
        """Whether the whole default set ran, and on all of the user's own code."""
        gaps = self.result.skipped or self.workspace.left_out or self.unchecked_rules
        return self.result.analysed > 0 and not gaps

    @property
    def unread(self) -> list[str]:
        """The files that were to be analysed, and could not be read or have a broken cell."""

        def is_magic(entry: Skipped) -> bool:
            source = self.workspace.sources.get(entry.path)
            cells = source.unread_cells if source and not source.has_broken_cell else ()
            return entry.reason in cells

        return sorted({s.path for s in self.result.skipped if s.rule is None and not is_magic(s)})

    def patch(self) -> bytes:
        """The fixes as one patch for `git apply`.

        Its paths start at the top of the current work tree; outside git, at the current folder.
        For files elsewhere, they start at those files' own root.
        """
        from ampfix.git.applying import patch_for_here

        return patch_for_here(self.workspace.root, self.result.files)

    def write(self) -> None:
        """Make the fixes in the files on disk: all of them or, on an error, none."""
        files = self.result.files
        writing.check_replaceable(self.workspace.root, files)
        writing.write_files(self.workspace.root, files)


def built_in_rules(*, enabling: bool = True) -> tuple[Rule, ...]:
    """In the order in which they run. `enable-amp` is among them only if `enabling`."""
    from ampfix.codemods import registry

    return registry.rules(enabling=enabling)


def load_plugins(files: Paths) -> tuple[Rule, ...]:
    """Run Python files, and return the rules, transformers and queries in them as rules."""
    if not files:
        return ()
    from ampfix.plugins.loading import load

    return load([Path(file) for file in files])


def choose_rules(settings: Settings, plugins: Sequence[Rule] = ()) -> tuple[Rule, ...]:
    """The rules that `settings` ask for, in order: the built-in ones, then `plugins`."""
    from ampfix.plugins.containment import contained

    known = _rule_names(plugins)
    for rule in plugins:
        if known.count(rule.name) > 1:
            raise AmpfixError(f"two rules are named '{rule.name}'; rename the plug-in's")
    for name in (*settings.select, *settings.ignore):
        if name not in known:
            raise AmpfixError(config.unknown("rule", name, known))
    if ENABLE_RULE in settings.select and not settings.enable:
        raise AmpfixError(f"the rule {ENABLE_RULE} needs --enable bfloat16 or --enable float16")
    if settings.inference and not settings.enable:
        raise AmpfixError("--inference needs --enable bfloat16 or --enable float16")
    if ENABLE_RULE in settings.ignore and settings.enable:
        raise AmpfixError(f"--enable needs the rule {ENABLE_RULE}, which is ignored")

    def is_chosen(rule: Rule, select: Sequence[str]) -> bool:
        if rule.name == ENABLE_RULE:
            return settings.enable is not None
        return rule.name not in settings.ignore and (
            rule.name in select if select else rule.default
        )

    # Naming a plug-in's file asks for its rules, unless `select` picks among them.
    picked = [rule.name for rule in plugins if rule.name in settings.select]
    built_in = built_in_rules(enabling=settings.enable is not None)
    return (
        *(rule for rule in built_in if is_chosen(rule, settings.select)),
        *(contained(rule) for rule in plugins if is_chosen(rule, picked)),
    )


def known_rules(plugins: Sequence[Rule] = ()) -> frozenset[str]:
    return frozenset(_rule_names(plugins))


def _rule_names(plugins: Sequence[Rule]) -> list[str]:
    return [ENABLE_RULE, *(rule.name for rule in (*built_in_rules(enabling=False), *plugins))]


def load_settings(
    paths: Paths = (),
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    unsafe: bool | None = None,
    enable: str | None = None,
    inference: bool | None = None,
    target: Iterable[str] = (),
) -> Settings:
    """The configuration that holds for `paths`, under options as the command line takes them."""
    resolved = _resolve(paths)
    root = discovery.root_of(resolved)
    # A pattern may start at the root or at the current folder.
    patterns = tuple(exclude)
    rebased = (*config.rebase(patterns, root, root), *config.rebase(patterns, Path.cwd(), root))
    return config.merge(
        config.find(Path(os.path.commonpath(resolved)), root),
        select=select,
        ignore=ignore,
        exclude=rebased,
        unsafe=unsafe,
        enable=enable,
        inference=inference,
        target=target,
    )


def analyse(
    paths: Paths = (),
    settings: Settings | None = None,
    *,
    plugins: Sequence[Rule] = (),
    observed: Path | None = None,
    review: Reviewer | None = None,
    progress: Progress | None = None,
    since: str | None = None,
) -> Run:
    """Find and fix, in memory, the hazards in the files under `paths`.

    `settings` default to the configuration. `observed` is a file from `ampfix verify --record`.
    With `since`, a git revision, only the findings that it did not have are listed; the change
    sets still hold every fix.
    """
    settings = settings or load_settings(paths)
    rules = choose_rules(settings, plugins)
    settings = replace(settings, known_rules=known_rules(plugins))
    resolved = _resolve(paths)
    earlier = None if since is None else _workspace_since(since, resolved, settings)
    workspace = discovery.discover(resolved, settings.exclude)
    run = _run(workspace, rules, settings, observed, review, progress)
    if earlier and run.result.findings:
        run = _without_known(run, _run(earlier, rules, settings, observed, None, progress))
    if _journals(workspace):
        warning = (
            "a `migrate --in-place` was killed, or is still running, so only some of its fixes may "
            "be made; the next one cleans up"
        )
        run = replace(run, warnings=(*run.warnings, warning))
    return run


def _workspace_since(revision: str, paths: Sequence[Path], settings: Settings) -> Workspace:
    """`paths` as a revision had them, and the files that have gone since: they may have moved."""
    from ampfix.git import snapshot
    from ampfix.git.repository import Repository

    tops = {discovery.work_tree_of(path) for path in paths}
    if len(tops) > 1 or (top := tops.pop()) is None:
        raise AmpfixError("--since needs paths that lie in one git repository")
    repository = Repository(top)
    if revision.startswith("-") or not (commit := repository.resolve(revision)):
        is_shallow = repository.text("rev-parse", "--is-shallow-repository") == "true"
        advice = "; this clone is shallow, so fetch it first" * is_shallow
        raise AmpfixError(f"--since: the repository has no commit '{revision}'{advice}")
    named = [discovery.relative(path, top) for path in paths]
    workspace = snapshot.workspace_at(repository, commit, named, settings.exclude)
    gone = {path for path in workspace.left_out if not (top / path).exists()}
    return replace(workspace, editable=workspace.editable | gone)


def _without_known(run: Run, earlier: Run) -> Run:
    from ampfix.engine import baseline

    findings = run.result.findings
    known = baseline.known(findings, run.workspace, earlier.result.findings, earlier.workspace)
    new = tuple(finding for finding in findings if finding not in known)
    old = tuple(finding for finding in findings if finding in known)
    return replace(run, result=replace(run.result, findings=new), known=old)


def recover(paths: Paths = ()) -> list[str]:
    """Undo what a killed `Run.write` left half done near `paths`, and say what was done."""
    workspace = discovery.discover(_resolve(paths))
    return list(map(writing.recover, _journals(workspace)))


def _journals(workspace: Workspace) -> list[Path]:
    return writing.journals(workspace.root, [*workspace.sources, *workspace.support])


def migrate(
    paths: Paths = (),
    settings: Settings | None = None,
    *,
    branch: str = DEFAULT_BRANCH,
    plugins: Sequence[Rule] = (),
    observed: Path | None = None,
    review: Reviewer | None = None,
    progress: Progress | None = None,
) -> Run:
    """Fix the files as HEAD has them, and commit the fixes to `branch`, one commit per rule.

    The work tree, the index and HEAD are left alone.
    """
    from ampfix.git import snapshot
    from ampfix.git.applying import require_mergeable
    from ampfix.git.branch import build_branch, check_movable, starting_commit
    from ampfix.git.repository import Repository

    settings = settings or load_settings(paths)
    rules = choose_rules(settings, plugins)
    settings = replace(settings, known_rules=known_rules(plugins))
    resolved = _resolve(paths)
    repository = Repository(_work_tree(resolved))
    head = starting_commit(repository, branch)
    if review:
        check_movable(repository, branch, head)  # Before the user has answered every question.
    named = [discovery.relative(path, repository.path) for path in resolved]
    workspace = snapshot.workspace_at(repository, head, named, settings.exclude)
    run = _run(workspace, rules, settings, observed, review, progress)
    if dirty := snapshot.uncommitted(repository, named, settings.exclude):
        shown = (os.path.relpath(repository.path / path) for path in dirty[:5])
        listed = ", ".join(shown) + (f" and {len(dirty) - 5} more" if dirty[5:] else "")
        warning = f"uncommitted changes were not migrated: {listed}. Commit them, or use --in-place"
        run = replace(run, warnings=(*run.warnings, warning))
    if not run.result.change_sets:
        return run
    if progress:
        progress("committing", 1)
    require_mergeable(repository.path, {p: change.before for p, change in run.result.files.items()})
    return replace(run, branch=build_branch(repository, branch, head, run.result.change_sets))


def _resolve(paths: Paths) -> list[Path]:
    if isinstance(paths, str):
        raise TypeError("paths must be a list, not one string")
    return discovery.resolve([Path(path) for path in paths])


def _work_tree(paths: Sequence[Path]) -> Path:
    tops = {discovery.work_tree_of(path) for path in paths}
    if len(tops) > 1:
        raise AmpfixError(
            "the paths are not in one git repository; use --in-place, or one at a time"
        )
    if (top := tops.pop()) is None:
        raise AmpfixError("not in a git repository; use --in-place to edit the files themselves")
    return top


def _run(
    workspace: Workspace,
    rules: tuple[Rule, ...],
    settings: Settings,
    observed: Path | None,
    review: Reviewer | None,
    progress: Progress | None,
) -> Run:
    from ampfix import engine, suppression

    warnings: list[str] = []
    if observed:
        from ampfix.verify import record

        observations, warnings = record.load(observed, workspace)
        settings = replace(settings, observed=observations)
    for place, name in suppression.unknown_names(workspace, settings.known_rules):
        shown = replace(place, path=os.path.relpath(workspace.root / place.path))
        warnings.append(config.unknown_in_comment(shown, name, settings.known_rules))
    result = engine.run(workspace, rules, settings, review=review, progress=progress)
    return Run(workspace, settings, rules, result, tuple(warnings))
