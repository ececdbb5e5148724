"""The class that speaks to each kind of forge."""

from collections.abc import Mapping

from ampfix.forges.address import Kind
from ampfix.forges.gitea import Gitea
from ampfix.forges.github import GitHub
from ampfix.forges.gitlab import GitLab

FORGES: Mapping[Kind, type[GitHub | GitLab | Gitea]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "gitea": Gitea,
}
