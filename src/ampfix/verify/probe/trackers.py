"""Switches off experiment trackers and uploads, since a trial run is no real experiment."""

from __future__ import annotations

import concurrent.futures
import functools
import os
import pathlib
from typing import Any

from .patching import Function, ImportWatcher, around

SETTINGS = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_START_ONLINE": "0",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_RUN_ID_VARIABLES = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")

_HUB_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_folder")
_HUB_CHANGES = (
    *("preupload_lfs_files", "upload_large_folder", "delete_files", "super_squash_history"),
    *("create_branch", "delete_branch", "create_tag", "delete_tag", "create_pull_request"),
    *("delete_repo", "move_repo", "update_repo_settings", "update_repo_visibility"),
    *("create_bucket", "delete_bucket", "batch_bucket_files"),
)


def switch_off(folder: str) -> None:
    """Set the trackers' variables. MLflow has no off switch, so it gets a store in `folder`.

    The hooks enforce the same settings where the program names a mode or a server itself.
    """
    store = pathlib.Path(folder).as_uri()
    os.environ.update(SETTINGS, MLFLOW_TRACKING_URI=store, MLFLOW_REGISTRY_URI=store)
    for name in _RUN_ID_VARIABLES:
        os.environ.pop(name, None)

    hooks: dict[str, Function] = {
        "wandb": _disable_wandb,
        "huggingface_hub.hf_api": _skip_pushes,
        "mlflow.tracking._tracking_service.utils": functools.partial(_keep_mlflow_in, store),
        "mlflow.tracking._model_registry.utils": functools.partial(_keep_mlflow_in, store),
    }
    for name, hook in hooks.items():
        ImportWatcher({name: hook}).install()


def _disable_wandb(wandb: Any) -> None:
    around(wandb, "init")(lambda init, *args, **given: init(*args, **given | {"mode": "disabled"}))


def _keep_mlflow_in(store: str, utils: Any) -> None:
    around(utils, "set_tracking_uri")(lambda original, *_args, **_kwargs: original(store))
    for name in ("_resolve_tracking_uri", "_resolve_registry_uri"):
        around(utils, name)(lambda *_args, **_kwargs: store)


def _skip_pushes(hub: Any) -> None:
    """Stub out the calls that write to the Hub. `HF_HUB_OFFLINE` would stop downloads too."""

    def skip(name: str, _original: Function, api: Any, /, *args: Any, **kwargs: Any) -> Any:
        repository = str(kwargs.get("repo_id") or (args or ["trial"])[0])
        url = f"{api.endpoint}/{'' if '/' in repository else 'trial/'}{repository}"
        result = None
        if name == "create_repo":
            result = hub.RepoUrl(url, api.endpoint)
        elif name in _HUB_COMMITS:
            commit = "0" * 40
            result = hub.CommitInfo(
                commit_url=f"{hub.constants.ENDPOINT}/trial/run/commit/{commit}",
                commit_message="",
                commit_description="",
                oid=commit,
            )
        if not kwargs.get("run_as_future"):
            return result
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_result(result)
        return future

    for name in ("create_repo", *_HUB_COMMITS, *_HUB_CHANGES):
        around(hub.HfApi, name)(functools.partial(skip, name))
        if hasattr(hub, name):
            setattr(hub, name, getattr(hub.api, name))
