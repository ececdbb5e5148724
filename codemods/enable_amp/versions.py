"""Compares the library versions that a repository allows with those that an edit needs."""

from ampfix.analysis.frameworks.versions import Version, requirements
from ampfix.analysis.syntax.module import Module
from ampfix.errors import EditError


def is_older_than(module: Module, package: str, version: Version) -> bool:
    """Whether every version of `package` that is allowed for this file is older."""
    stated = requirements(module.project, package, module.path)
    return bool(stated) and all(requirement.is_older_than(version) for requirement in stated)


def may_be_older_than(module: Module, package: str, version: Version) -> bool:
    stated = requirements(module.project, package, module.path)
    return any(requirement.allows_older_than(version) for requirement in stated)


def require_version(module: Module, package: str, version: Version, feature: str) -> None:
    if is_older_than(module, package, version):
        raise EditError(
            f"{feature} needs {package} {'.'.join(map(str, version))}, and an older one is "
            "required. Upgrade, or override that with --target"
        )
