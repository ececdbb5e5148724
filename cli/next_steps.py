"""Which command to suggest at the end of a run."""

import shlex

from ampfix.api import Run
from ampfix.cli.running import again
from ampfix.cli.summary import Tally
from ampfix.sources.discovery import work_tree_of

_VERIFY = "ampfix verify -- SCRIPT"


def after_check(run: Run) -> list[str]:
    tally = Tally.of(run)
    if run.known and not run.result.findings:
        return [again("check")]
    if tally.fixed:
        return [again("diff")]
    if tally.left and not tally.unsafe:
        return [f"ampfix rules {shlex.quote(tally.left[0].rule)}"]
    return _for_the_rest(run)


def after_diff(run: Run) -> list[str]:
    from ampfix.git.applying import clean_filters

    if not run.result.change_sets:
        return _for_the_rest(run)
    root = run.workspace.root
    can_merge = work_tree_of(root) and not clean_filters(root, run.result.files)
    return [again("migrate") if can_merge else again("migrate", "--in-place")]


def after_migrate(run: Run) -> list[str]:
    if run.branch:
        name = shlex.quote(run.branch.name)
        rest = _for_the_rest(run) if run.result.remaining else []
        return [f"git log -p HEAD..{name}", f"git merge {name}", *rest]
    is_in_git = run.result.change_sets and work_tree_of(run.workspace.root)
    return ["git diff"] * bool(is_in_git) + _for_the_rest(run)


def _for_the_rest(run: Run) -> list[str]:
    tally = Tally.of(run)
    if tally.unsafe:
        return [again("diff", "--unsafe")]
    if tally.left or tally.declined:
        return [again("check")]
    return [_VERIFY] if run.result.analysed else []
