"""The programs and files that scripts/fetch-tools provides."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def fetched(name):
    """The path of `name`, such as `bin/gitea`. Without it a test skips, or in CI fails."""
    path = Path(os.environ.get("AMPFIX_TOOLS") or ROOT / ".tools").resolve() / name
    if not path.exists():
        reason = f"{path} is missing: run scripts/fetch-tools"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return path
