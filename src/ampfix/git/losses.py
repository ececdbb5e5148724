"""Whether rebuilding a branch would drop work that is nowhere else."""

from collections import Counter
from collections.abc import Sequence

from ampfix.git.commits import Commit
from ampfix.git.repository import Repository
from ampfix.git.snapshot import entries


def drops_work(repository: Repository, old: Sequence[Commit], new: Sequence[Commit]) -> bool:
    """Whether the `old` commits wrote a line that the `new` ones lack. Both are oldest first.

    A rule's fix to a file that has changed since is out of date, and no loss. A repair always is.
    """
    if not old:
        return False
    revisions = old[0].base, old[-1].id, new[0].base, new[-1].id
    old_base, old_tip, new_base, new_tip = (entries(repository, str(r)) for r in revisions)
    is_repair = any(commit.is_repair for commit in old)
    for path, entry in old_tip.items():
        if entry in (old_base.get(path), new_tip.get(path)):
            continue
        if not is_repair and new_base.get(path) != old_base.get(path):
            continue
        if path not in new_tip or path not in old_base:
            return True
        blobs = repository.read_objects([tree[path].id for tree in (old_base, old_tip, new_tip)])
        before, after, now = (Counter(map(bytes.strip, blob.splitlines())) for blob in blobs)
        if (after - before) - now or now == before:
            return True
    return False
