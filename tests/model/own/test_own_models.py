import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

from cassubts import GraphModel, Model, Run, Shards, backtest, check_model, compare, prepare, train
from cassubts.model.dataset import CascadeDataset
from cassubts.model.interface import Forecast
from cassubts.model.own.loading import source_hash
from cassubts.model.registry import model_class
from cassubts.pipeline.errors import InputError

PAGE = (Path(__file__).parents[3] / "docs" / "own-model.md").read_text()
CONSTANT = """
from pathlib import Path
import numpy as np
from cassubts.model.interface import Forecast, Model
Path(__file__).with_name("imported").touch()

class {name}(Model):
    def fit(self, view, labels, fitting): pass
    def predict(self, view, horizons): return Forecast(np.full((len(view), 1), {value}))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with the files of the docs."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(code)


def constant(name, value, file="mine.py"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(CONSTANT.format(name=name, value=value))
    return f"{file}:{name}"


class Size(Model):
    def fit(self, view, labels, fitting):
        self.fitted["shift"] = 0

    def predict(self, view, horizons):
        return Forecast(np.log2(view.queries["observed"].to_numpy())[:, None] + self.shift(view))

    def shift(self, view):
        return self.fitted["shift"]


class Forgetful(Size):
    unsaved = 0

    def fit(self, view, labels, fitting):
        self.unsaved = 0.1

    def shift(self, view):
        return self.unsaved


class Crowded(Size):
    def shift(self, view):
        return len(view) / 1000


class Peeking(Size):
    def shift(self, view):
        return view._graphs.__closure__[0].cell_contents.cascades["growth"].to_numpy()[view.rows, None] / 1000


@pytest.mark.parametrize("model", ["gcn.py:GCN", "forest.py:Forest", Size])
def test_sound_models_pass_the_checks(model):
    assert check_model(model) is None


@pytest.mark.parametrize(
    ("model", "check"), [("mean", "learning"), (Forgetful, "saving"), (Crowded, "batching"), (Peeking, "leaks")]
)
def test_each_check_catches_its_fault(model, check):
    with pytest.raises(AssertionError, match=f"fails 1 of 4 checks.\n{check}:"):
        check_model(model)


def test_a_graph_model_gets_what_pygs_loader_gives(shard_folder):
    class Echo(GraphModel):
        def module(self):
            return torch.nn.Identity()

    shards, rows = Shards(shard_folder), np.array([5, 0, 9])
    model = Echo(Echo.defaults, shards.protocol, "cpu")
    ours = model.build(1)(model.on_device(shards.view()).batch(rows))
    theirs = Batch.from_data_list(CascadeDataset(shards)[rows])
    assert ours.num_graphs == 3 and all(ours[key].equal(theirs[key]) for key in ours.keys())  # noqa: SIM118


def test_files_and_classes_are_compared_and_backtested(shard_folder, dump):
    options = {"models": ["gcn.py:GCN", Size], "settings": {"GCN": {"epochs": 1}}}
    assert compare(shard_folder, out="out", seeds=1, jobs=2, **options).results["model", "error"].rows() == [
        ("GCN", None),
        ("Size", None),
    ]
    shards = prepare("weibo", raw=dump, out="any", window="any", horizon="6h", until="2020-01-01").path
    assert set(backtest(shards, ages="1h", **options).overall["model"]) == {"GCN", "Size"}


def test_a_run_imports_no_code_unless_it_is_named(shard_folder, dump):
    train(shard_folder, name := constant("Named", 3), out="run")
    Path("imported").unlink()
    command = [Path(sys.executable).with_name("cascade-predict"), "--run", "run", "--raw", dump, "--out", "new.csv"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "mine.py:Named" in refused.stderr and not Path("imported").exists()
    subprocess.run([*command, "--model", name], check=True)
    assert ",7.0," in Path("new.csv").read_text()


def test_an_edited_model_is_trained_again_and_never_served_stale(shard_folder):
    def compared(value):
        return compare(shard_folder, out="out", models=constant("Edited", value), seeds=1).results["run"].item()

    first = compared("3")
    assert compared("3  # a comment\n") == first != compared("4")
    load = f"import cassubts; cassubts.Run('out/{first}', model='mine.py:Edited').model"
    assert "has been edited" in subprocess.run([sys.executable, "-c", load], capture_output=True, text=True).stderr


def test_the_hash_covers_what_the_file_imports_beside_it():
    def hashed(folder, value):
        name = constant("Helped", "__import__('numpy').e", f"{folder}/mine.py")
        Path(folder, "parts.py").write_text(f"WIDTH = {value}")
        with Path(folder, "mine.py").open("a") as file:
            file.write("def unused():\n    from parts import WIDTH\n")
        return source_hash(model_class(name))

    assert hashed("a", 1) == hashed("b", 1) != hashed("c", 2)


def test_an_entry_point_needs_no_naming_to_forecast(shard_folder, monkeypatch):
    constant("Packaged", 2, "site/their_package.py")
    (about := Path("site/their_package-1.dist-info")).mkdir()
    (about / "METADATA").write_text("Name: their-package\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[cassubts.models]\ntheirs = their_package:Packaged\n")
    monkeypatch.syspath_prepend(Path("site").resolve())
    assert train(shard_folder, "their_package:Packaged", out="by-module").name == "Packaged"
    assert Run(train(shard_folder, "theirs", out="run").path).predict(Shards(shard_folder))["predicted"][0] == 3
    shutil.rmtree(about)
    with pytest.raises(InputError, match="needs the model 'theirs'"):
        Run("run").predict(Shards(shard_folder))


def test_a_stored_estimator_may_hold_only_what_the_model_makes(shard_folder):
    from sklearn.preprocessing import FunctionTransformer
    from skops.io import dumps

    model = train(shard_folder, "forest.py:Forest", out="run").model
    with pytest.raises(InputError, match=r"holds a shutil\.which"):
        model.restore(model.fitted | {"estimator": np.frombuffer(dumps(FunctionTransformer(shutil.which)), np.uint8)})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.py:GCN", "there is no file gone.py"),
        ("gcn.py:Gcn", "Its classes are: Network, GCN"),
        ("gcn.py:Network", "is not a model"),
        ("gcn.py:GraphModel", "define module"),
        ("gcn.py", "or your own as file.py:Class"),
        ("no_such.package:GCN", "is not installed"),
    ],
)
def test_a_wrong_name_is_told_what_is_wrong(name, message):
    with pytest.raises(InputError, match=message):
        model_class(name)
