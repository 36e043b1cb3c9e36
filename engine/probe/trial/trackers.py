"""Keeps a trial from registering a run with an experiment tracker, or uploading to the hub.

Each has a variable for that, but a script's own arguments would override it.
"""

import os
from typing import Any

from ..unseen import after_import, calling, replace

_HUB_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_folder")
_HUB_CHANGES = (
    *("create_branch", "create_tag", "delete_branch", "delete_files", "delete_repo", "delete_tag"),
    *("preupload_lfs_files", "super_squash_history", "update_repo_settings", "upload_large_folder"),
    *("batch_bucket_files", "create_bucket", "sync_bucket"),
)


def variables(shared: str) -> dict[str, str]:
    return {
        "WANDB_MODE": "disabled",
        "MLFLOW_TRACKING_URI": f"file://{shared}/mlruns",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "COMET_AUTO_LOG_DISABLE": "1",
        "COMET_START_ONLINE": "0",
    }


def keep_offline(shared: str) -> None:
    def insist(module: Any) -> None:
        """By the time of the import, the script may have set its own."""
        os.environ.update(variables(shared))
        for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID"):  # which the local store lacks
            os.environ.pop(name, None)

    def local_store(module: Any) -> None:
        for name in ("_resolve_tracking_uri", "_resolve_registry_uri"):
            if original := getattr(module, name, None):
                uri = variables(shared)["MLFLOW_TRACKING_URI"]
                replace(module, name, calling(original, lambda *_, uri=uri, **__: uri))

    for name in ("wandb", "mlflow", "comet_ml"):
        after_import(name, insist)
    after_import("wandb", lambda module: _force(module, "init", mode="disabled"))
    after_import("mlflow.tracking._tracking_service.utils", local_store)
    after_import("mlflow.tracking._model_registry.utils", local_store)
    after_import("comet_ml", _disable_comet)
    after_import("huggingface_hub.hf_api", _skip_uploads)


def _force(owner: Any, name: str, **forced: object) -> None:
    if original := getattr(owner, name, None):
        replace(owner, name, calling(original, lambda *a, **k: original(*a, **k | forced)))


def _disable_comet(module: Any) -> None:
    for name in ("Experiment", "ExistingExperiment"):
        if kind := getattr(module, name, None):
            _force(kind, "__init__", disabled=True)


def _skip_uploads(hub: Any) -> None:
    """Downloads go on as usual."""

    def created(api: Any, repo_id: str, **_: Any) -> Any:
        owned = repo_id if "/" in repo_id else f"trial/{repo_id}"
        return hub.RepoUrl(f"{api.endpoint}/{owned}", endpoint=api.endpoint)

    def committed(api: Any, *_: Any, run_as_future: bool = False, **__: Any) -> Any:
        if run_as_future:
            return api.run_as_future(committed, api)
        url = f"{hub.constants.ENDPOINT}/trial/trial/commit/0"
        return hub.CommitInfo(commit_url=url, commit_message="", commit_description="", oid="0")

    stand_ins: dict[str, Any] = {"create_repo": created}
    stand_ins |= dict.fromkeys(_HUB_COMMITS, committed)
    stand_ins |= dict.fromkeys(_HUB_CHANGES, lambda *_, **__: None)
    for name, stand_in in stand_ins.items():
        if original := getattr(hub.HfApi, name, None):
            setattr(hub.HfApi, name, calling(original, stand_in))
            setattr(hub, name, getattr(hub.api, name))
