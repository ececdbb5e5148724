"""The list of programs that --enable gives, and its edits to config files as people save them."""

import json
import re

import pytest
from click.testing import CliRunner
from golden_pairs import GOLDEN, read_tree, write_tree

from ampfix import api
from ampfix.cli.main import main
from ampfix.errors import AmpfixError
from ampfix.settings import Settings

HYDRA = b"from hydra.utils import instantiate\n\ninstantiate(load().trainer).fit(model)\n"
TARGET = "_target_: lightning.Trainer"


def test_every_program_is_listed_with_what_to_do(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, read_tree(GOLDEN / "enable-amp/own-switches/input")))
    command = ["check", "--enable", "bfloat16"]
    printed = " ".join(CliRunner().invoke(main, command).stdout.split())
    assert "Already on (1) negated.py:" in printed
    assert "Pass this flag (3) constant.py:" in printed

    document = json.loads(CliRunner().invoke(main, [*command, "--format", "json"]).stdout)
    messages = {program["path"]: program["message"] for program in document["programs"]}
    assert "pass --use-amp" in messages["flag.py"]
    assert "set `amp` to true in settings.yaml:2" in messages["keyed.py"]
    assert "set `MIXED` to True (constant.py:4)" in messages["constant.py"]


def test_a_program_whose_config_is_left_out_is_not_called_enabled(tmp_path):
    write_tree(tmp_path, {"train.py": HYDRA, "a.yaml": f"trainer:\n  {TARGET}\n".encode()})
    result = api.analyse([tmp_path], Settings(enable="bfloat16", exclude=("a.yaml",))).result
    [program] = result.programs
    assert (program.state, result.files) == ("refused", {})
    assert "a.yaml, which is ignored or left out" in program.message


def test_scalers_get_other_names_only_where_they_would_shadow_each_other(tmp_path):
    loop = (
        "model{0} = torch.nn.Linear(3, 1).cuda()",
        "optimizer{0} = torch.optim.SGD(model{0}.parameters(), 0.1)",
        "for x in torch.rand(4, 3).cuda():",
        "    loss = model{0}(x).sum()",
        "    loss.backward()",
        "    optimizer{0}.step()",
    )
    lines = ["import torch"]
    for number in range(5):
        own = [line.format(number) for line in loop]
        lines += [f"def train{number}():", *(f"    {line}" for line in own)] if number < 2 else own
    write_tree(tmp_path, {"train.py": "\n".join([*lines, ""]).encode()})
    result = api.analyse([tmp_path], Settings(enable="float16")).result
    names = re.findall(r"(\w+) = torch.amp.GradScaler", result.files["train.py"].after.decode())
    assert names == ["scaler", "scaler", "grad_scaler", "scaler_2", "scaler_3"]


def test_inference_needs_a_precision():
    with pytest.raises(AmpfixError, match="--inference needs --enable"):
        api.choose_rules(Settings(inference=True))


@pytest.mark.parametrize(
    "config",
    [
        f"\ufeff# é\r\ntrainer:\r\n    {TARGET}  # ü[|\r\n    precision: bf16-mixed]\r\n",
        f"trainer:\n  {TARGET}[|\n  precision: bf16-mixed]",
        f"trainer: {{[|precision: bf16-mixed, ]{TARGET}}}\n",
        f"trainer:\n  precision:[| bf16-mixed]\n  {TARGET}\n",
        f"trainer:\n  {TARGET}\n  precision: &bits [32|bf16-mixed]  # all\nval_precision: *bits\n",
        f"batch: &n 32\ntrainer:\n  {TARGET}\n  precision: [*n|bf16-mixed]\n",
        f"trainer:\n  precision: 16\n  {TARGET}\n  precision: [32|bf16-mixed]\n",
        f"a: &a\n  precision: 32\ntrainer:\n  <<: *a\n  {TARGET}[|\n  precision: bf16-mixed]\n",
        f'trainer:\n  {TARGET}\n  precision: "[32-true|bf16-mixed]"\n',
    ],
    ids=[
        "bom-and-crlf",
        "no-last-newline",
        "flow",
        "empty",
        "anchor",
        "alias",
        "twice",
        "merged",
        "quoted",
    ],
)
def test_only_the_option_changes_in_a_config(config, tmp_path):
    """`[old|new]` marks the edit."""
    head, _, rest = config.partition("[")
    change, _, tail = rest.partition("]")
    before, after = (f"{head}{part}{tail}".encode() for part in change.split("|"))
    write_tree(
        tmp_path, {"train.py": HYDRA, "conf/run.yaml": before, "conf/broken.yaml": b"trainer: ["}
    )
    api.analyse([tmp_path], Settings(enable="bfloat16")).write()
    assert (tmp_path / "conf/run.yaml").read_bytes() == after


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("trainer:\n  precision: &n 32\n  {}\nbatch: *n\n", "`batch` shares its value"),
        ("a: &a\n  precision: 64\ntrainer:\n  <<: *a\n  {}\n", "`precision` is `64`"),
    ],
    ids=["anchor-of-another-option", "merged-float64"],
)
def test_a_config_is_read_as_its_loader_reads_it(config, reason, tmp_path):
    write_tree(tmp_path, {"train.py": HYDRA, "run.yaml": config.format(TARGET).encode()})
    result = api.analyse([tmp_path], Settings(enable="bfloat16")).result
    [program] = result.programs
    assert (program.state, result.files) == ("refused", {})
    assert reason in program.message


@pytest.mark.parametrize(
    ("path", "edited"),
    [
        ('"params.yaml"', ["params.yaml"]),
        ('Path(__file__).parent / "conf" / "big.yaml"', ["conf/big.yaml"]),
        ('option("--config", default="conf/small.yaml")', ["conf/big.yaml"]),
        ("sys.argv[1]", ["conf/big.yaml", "exp7/params.yaml", "params.yaml"]),
    ],
)
def test_only_a_config_that_the_program_loads_is_edited(path, edited, tmp_path):
    code = f"""import lightning as L, yaml
config = yaml.safe_load(open({path}))
L.Trainer(**config["train"]).fit(model)
"""
    records = ("outputs/2026-05-01/.hydra/config.yaml", "lightning_logs/version_0/params.yaml")
    others = ("dvc.yaml", "docker-compose.yml", ".github/workflows/ci.yml")
    configs = ("params.yaml", "conf/big.yaml", "exp7/params.yaml", *records, *others)
    files = dict.fromkeys(configs, b"train:\n  max_epochs: 1\n")
    write_tree(tmp_path, files | {"train.py": code.encode()})
    assert sorted(api.analyse([tmp_path], Settings(enable="bfloat16")).result.files) == edited


def test_a_number_stays_one_in_json(tmp_path):
    code = b"""import json, pytorch_lightning as pl
pl.Trainer(**json.load(open("config.json"))["trainer"]).fit(model)
"""
    write_tree(tmp_path, {"train.py": code, "config.json": b'{"trainer": {"precision": 32}}'})
    api.analyse([tmp_path], Settings(enable="float16", target={"lightning": "1.6"})).write()
    assert json.loads((tmp_path / "config.json").read_text()) == {"trainer": {"precision": 16}}


@pytest.mark.parametrize(
    ("pair", "path", "cure"),
    [
        ("switch-from-elsewhere", "main.py", "pass --use-amp"),
        ("keras-own-switches", "variable.py", "set the environment variable MIXED_PRECISION"),
        ("keras-own-switches", "rewrite.py", "pass --amp"),
        ("trainers-that-would-raise", "deepspeed/train.py", "`bf16.enabled` to true in zero3.json"),
        ("not-beside-a-crash", "crashes.py", "It would crash at nets.py:16 (custom-backward)"),
    ],
)
def test_the_message_names_the_cure(pair, path, cure, tmp_path):
    write_tree(tmp_path, read_tree(GOLDEN / "enable-amp" / pair / "input"))
    programs = api.analyse([tmp_path], Settings(enable="bfloat16")).result.programs
    assert cure in {program.path: program.message for program in programs}[path]


def test_a_script_header_governs_the_script_and_what_it_imports(tmp_path):
    loop = read_tree(GOLDEN / "enable-amp/kernels-of-later-versions/input")["ranged.py"]
    header = b'# /// script\n# dependencies = [\n#   "torch==2.0.1",\n# ]\n# ///\n'
    files = {"old.py": header + b"import loop\n", "loop.py": loop, "new.py": loop}
    write_tree(tmp_path, files | {"requirements.txt": b"torch==2.4\n"})
    programs = api.analyse([tmp_path], Settings(enable="bfloat16")).result.programs
    assert {p.path: p.state for p in programs} == {"old.py": "refused", "new.py": "enabled"}


def test_a_switch_that_is_read_from_the_environment_is_used_and_named(tmp_path):
    loop = read_tree(GOLDEN / "enable-amp/kernels-of-later-versions/input")["ranged.py"]
    switch = b'import os\nuse_amp = os.getenv("TRAIN_AMP", "0") == "1"\n'
    write_tree(tmp_path, {"train.py": switch + loop})
    result = api.analyse([tmp_path], Settings(enable="bfloat16")).result
    assert "set the environment variable TRAIN_AMP" in result.programs[0].message
    assert b"enabled=use_amp" in result.files["train.py"].after
