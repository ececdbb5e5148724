"""A run reports to no tracker. The hub is a server on loopback."""

import http.server
import threading

import pytest
from verify_support import need, printed, probe, write

TRACKS = """
    import json, os, subprocess
    import wandb
    from mlflow.tracking._tracking_service import utils

    utils.set_tracking_uri("the team's server")
    seen = subprocess.check_output("echo $WANDB_MODE $COMET_START_ONLINE", shell=True, text=True)
    facts = [wandb.init(mode="online"), seen, utils.URI, utils._resolve_tracking_uri("a server")]
    print("facts", json.dumps([*facts, os.environ["MLFLOW_TRACKING_URI"]]))
"""
MLFLOW = """
    def set_tracking_uri(uri):
        global URI
        URI = uri

    def _resolve_tracking_uri(tracking_uri=None):
        return tracking_uri
"""


def test_trackers_are_off_whatever_the_environment_and_the_program_say(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "the team's server")
    write(tmp_path, {"train.py": TRACKS, "wandb.py": "def init(mode=None):\n    return mode"})
    write(tmp_path, {"mlflow/tracking/_tracking_service/utils.py": MLFLOW})
    mode, seen, *stores = printed(probe(tmp_path, "train.py")[0], "facts")
    assert (mode, seen) == ("disabled", "disabled 0\n")
    assert len(set(stores)) == 1 and stores[0].startswith("file:")


PUSHES = """
    import huggingface_hub as hub

    name = hub.create_repo("me/model", exist_ok=True).repo_id
    assert name == "me/model"
    assert hub.upload_file(path_or_fileobj=b"x", path_in_repo="a", repo_id=name).oid
    assert hub.HfApi().upload_folder(folder_path=".", repo_id=name, run_as_future=True).result().oid
    hub.create_tag(name, tag="v1")
    assert hub.model_info(name).id == name
"""


@pytest.mark.frameworks
def test_the_hub_is_read_but_not_written(tmp_path, monkeypatch):
    need("huggingface_hub")
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.command)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"id": "me/model"}')

        do_POST = do_PUT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        write(tmp_path, {"repo/train.py": PUSHES})
        run, _ = probe(tmp_path / "repo", "train.py")
        server.shutdown()
    assert run.status == "ok", run.printed
    assert set(requests) == {"GET"}
