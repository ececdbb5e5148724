"""Whole programs, migrated with --enable and the default rules, train as they did in float32.

`pytest tests/test_training.py -s` prints the losses.
"""

import json
from pathlib import Path

import pytest
from golden_pairs import write_tree
from test_behaviour import server_for  # noqa: F401 (a fixture)

from ampfix import api
from ampfix.settings import Settings

pytestmark = pytest.mark.frameworks

HERE = Path(__file__).parent
PROGRAMS = {
    "keras_classifier": "keras3",
    "keras_vae": "keras3",
    "torch_cnn": "torch",
    "torch_transformer": "torch",
}
TOLERANCE = 0.05


@pytest.fixture(scope="module", params=PROGRAMS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def source(name):
    return (HERE / "programs" / f"{name}.py").read_bytes()


@pytest.fixture(scope="module")
def train(name, server_for, tmp_path_factory):  # noqa: F811
    def run(code):
        folder = tmp_path_factory.mktemp(name) / "run"
        server = server_for(PROGRAMS[name])
        status, output = server.run(HERE / "training_watch.py", {"train.py": code}, folder)
        assert status == 0, output
        return json.loads((folder / "outcome.json").read_text())

    return run


@pytest.fixture(scope="module")
def float32(train, source):
    outcome = train(source)
    assert outcome["losses"][-1] < 0.8 * outcome["losses"][0], "the program has to learn"
    assert {tuple(seen) for seen in outcome["hidden"]} == {("float32",)}
    return outcome["losses"][-1]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_trains_as_in_float32(name, source, train, float32, precision, tmp_path):
    folder = write_tree(tmp_path, {"train.py": source})
    run = api.analyse([folder], Settings(enable=precision))
    assert [finding.message for finding in run.result.remaining] == []
    assert run.result.skipped == ()
    run.write()

    outcome = train((folder / "train.py").read_bytes())
    loss = outcome["losses"][-1]
    print(f"\n{name}: float32 {float32:.4f}, {precision} {loss:.4f} ({loss / float32 - 1:+.1%})")
    assert len(outcome["hidden"]) >= 2
    assert {tuple(seen) for seen in outcome["hidden"]} == {(precision,)}
    assert loss == pytest.approx(float32, rel=TOLERANCE)
    assert api.analyse([folder], Settings(enable=precision)).result.findings == ()
