import json
import shutil
from html.parser import HTMLParser

import polars as pl
import pytest
from typer.testing import CliRunner

import cassubts
from cassubts.flows.cli.compare import app
from cassubts.model.compare import charts, trials
from cassubts.model.compare.plan import Plan
from cassubts.model.registry import model_class
from cassubts.model.report.page import Picture
from cassubts.model.rivals.simple import FeatureLinear
from cassubts.pipeline.prepare import prepare

QUICK = "--models", "mean,feature-linear", "--seeds", 2


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def compare(shard_folder, out):
    def compare(*options, shards=(shard_folder,)):
        folders = [word for folder in shards for word in ("--shards", folder)]
        return CliRunner().invoke(app, [str(word) for word in (*folders, "--out", out, *options)])

    return compare


@pytest.fixture
def trainings(monkeypatch):
    """The model and seed of each training. No figure is drawn, which is most of a small comparison's time."""
    done, train = [], trials.train

    def recorded(shards, model, **options):
        run = train(shards, model, **options)
        done.append((model, options["seed"]))
        return run

    monkeypatch.setattr(trials, "train", recorded)
    monkeypatch.setattr(charts, "picture", lambda draw, caption, height: Picture("data:,", caption))
    return done


def raising(error):
    def fit(*_):
        raise error

    return fit


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_it_writes_the_results_the_tables_and_a_whole_report(compare, out):
    models = ["mean", "cassubts", "cassubts-no-se", "casseqgcn"]
    result = compare("--models", ", ".join(models), "--seeds", 1, "--epochs", 1, "--set", "casseqgcn.max-nodes=5")
    assert result.exit_code == 0, result.output
    results = pl.read_csv(out / "results.csv")
    assert results["model"].to_list() == models
    for row in results.iter_rows(named=True):
        metrics = json.loads((out / row["run"] / "metrics.json").read_text())
        assert (row["msle"], row["seconds"]) == pytest.approx((metrics["test"]["msle"], metrics["seconds"]))
        assert f"{row['msle']:.3f}" in result.stdout and f"{row['msle']:.3f}" in (out / "results.tex").read_text()
    page, capped = Page(out / "report.html"), results["capped"][-1]
    assert capped > 0 and f"(max_nodes = 5) touched {capped} cascades" in page.text
    for part in ("R² log", "MAPE", "paired bootstrap", "each part of", "against actual", "observed size", "Seconds"):
        assert part in page.text
    assert all(link.startswith(("data:", "#")) for link in page.links)


def test_an_interrupted_comparison_resumes(compare, out, trainings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FeatureLinear, "fit", raising(KeyboardInterrupt))
        result = compare(*QUICK)
    assert result.exit_code == 130 and "resumes" in result.stderr
    assert compare(*QUICK).exit_code == 0
    first = (out / "results.csv").read_bytes()
    assert compare(*QUICK).stderr.count("kept from before") == 4
    assert trainings == [("mean", 0), ("mean", 1), ("feature-linear", 0), ("feature-linear", 1)]
    assert (out / "results.csv").read_bytes() == first


def test_nothing_stale_is_reused(compare, out, trainings, dump, tmp_path, monkeypatch):
    def retrained(*options):
        trainings.clear()
        assert compare(*QUICK, "--seeds", 1, *options, shards=[tmp_path / "shards"]).exit_code == 0
        return [model for model, _ in trainings]

    both = ["mean", "feature-linear"]
    prepare("weibo", raw=dump, out=tmp_path / "shards", until="2020-01-01")
    assert retrained() == both
    assert retrained("--set", "feature-linear.ridge=50") == ["feature-linear"]
    (out / pl.read_csv(out / "results.csv")["run"][0] / "predictions.parquet").write_bytes(b"cut")
    assert retrained() == ["mean"]
    prepare("weibo", raw=dump, out=tmp_path / "shards", until="2020-01-01", window="2h")
    assert retrained() == both
    monkeypatch.setattr("cassubts.model.run.version", lambda package: "99.0")
    assert retrained() == both


def test_a_failure_is_reported_and_the_others_stand(compare, out, trainings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FeatureLinear, "fit", raising(MemoryError("<script>no\nroom")))
        result = compare("--models", "feature-linear,mean", "--seeds", 2)
        assert result.exit_code == 1 and "2 of 4 runs failed" in result.stderr
        results, page = pl.read_csv(out / "results.csv"), Page(out / "report.html")
        assert results["error"].to_list() == ["MemoryError: <script>no room"] * 2 + [None] * 2
        assert results["msle"].is_null().to_list() == [True, True, False, False]
        assert "at seed 0, 1. MemoryError: <script>no room" in page.text and "script" not in page.tags
        assert "Every run failed" in compare("--models", "feature-linear", "--seeds", 1).stderr
        assert pl.read_csv(out / "results.csv").equals(results)
    assert compare(*QUICK).exit_code == 0
    assert [model for model, _ in trainings] == ["mean", "mean", "feature-linear", "feature-linear"]


def test_several_folders_keep_their_names_as_text(compare, out, trainings, shard_folder, tmp_path):
    name = "=<script>微博 & 50%_\\input{x}"
    folders = [shutil.copytree(shard_folder, tmp_path / path) for path in (name, "a/same", "b/same")]
    assert compare("--models", "mean", "--seeds", 1, shards=[*folders, folders[0]]).exit_code == 0
    assert pl.read_csv(out / "results.csv")["shards"].to_list() == [f"'{name}", *map(str, folders[1:])]
    page = Page(out / "report.html")
    assert name in page.text and "script" not in page.tags
    escaped = r"=\textless{}script\textgreater{}微博 \& 50\%\_\textbackslash{}input\{x\}"
    assert f"Model & {escaped} & " in (out / "results.tex").read_text("utf-8")


def test_a_file_that_is_not_ours_stays(compare, out, trainings):
    out.mkdir()
    (out / "results.csv").write_text("mine")
    assert "give another --out" in compare(*QUICK).stderr
    assert (out / "results.csv").read_text() == "mine" and not trainings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models", "mean,deepcass"], "Unknown model 'deepcass': choose from"),
        (["--models", ","], "names no model"),
        (["--seeds", 0], "--seeds 0"),
        (["--epochs", 0], "epochs = 0"),
        (["--device", "gpu"], "--device gpu"),
        ([*QUICK, "--device", "cuda:99"], "not available"),
        (["--set", "ridge=1"], "such as --set cascn.max_nodes=100"),
        ([*QUICK, "--set", "cascn.width=4"], "add it to --models"),
        ([*QUICK, "--set", "feature-linear.rigde=1"], "choose from ridge"),
        ([*QUICK, "--set", "feature-linear.ridge=1,high"], "ridge = high"),
        (["--epochs", 1, "--set", "cascn.epochs=2"], "keep one"),
        (["--tune", -1], "--tune -1"),
        (["--jobs", 0], "--jobs 0"),
        (["--shards", "nowhere"], "not a shard folder"),
    ],
)
def test_a_wrong_option_is_one_line_before_any_work(compare, out, options, message):
    result = compare(*options)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert not out.exists()


def test_python_takes_keywords_or_a_plan(shard_folder, out):
    by_keywords = cassubts.compare(shard_folder, out=out, models="mean,feature-linear", seeds=1).results
    assert by_keywords["model"].to_list() == ["mean", "feature-linear"]
    assert cassubts.compare(Plan([shard_folder], out, ["mean", "feature-linear"], seeds=1)).results.equals(by_keywords)


def test_several_values_are_all_tried_and_the_best_on_val_is_kept(compare, out, trainings):
    result = compare(*QUICK, "--set", "feature-linear.ridge=0.01,300", "--set", "feature-linear.ridge=1e8")
    assert result.exit_code == 0 and "ridge=1e8: val MSLE" in result.stderr
    search, results = pl.read_csv(out / "search.csv"), pl.read_csv(out / "results.csv").filter(model="feature-linear")
    assert [json.loads(each)["ridge"] for each in search["tried"]] == ["0.01", "300", "1e8"]
    assert search["val_msle"].arg_min() == 1 and "msle" not in search.columns
    assert [json.loads(each) for each in results["settings"]] == [{"ridge": 300}] * 2
    assert trainings[2:] == [("feature-linear", 0)] * 3 + [("feature-linear", 1)]


def test_tuning_starts_from_the_defaults_spares_what_is_set_and_resumes(compare, out, trainings):
    options = "--models", "mean,feature-deep", "--seeds", 1, "--epochs", 1, "--set", "feature-deep.weight_decay=0"
    assert compare(*options, "--tune", 5).exit_code == compare(*options, "--tune", 6).exit_code == 0
    search, results = pl.read_csv(out / "search.csv"), pl.read_csv(out / "results.csv")
    assert len(trainings) == 1 + 6 == 1 + search["tried"].n_unique()
    assert json.loads(search["tried"][0]) == {"learning_rate": 0.01}
    assert (
        results["val_msle"][1] == search["val_msle"].min() and json.loads(results["settings"][1])["weight_decay"] == 0
    )


def test_side_by_side_gives_what_one_at_a_time_gives(shard_folder, tmp_path, trainings):
    options = {"models": "feature-linear,mean,hawkes", "seeds": 2}
    alone, together = (cassubts.compare(shard_folder, out=tmp_path / f"{n}", jobs=n, **options) for n in (1, 2))
    assert len(trainings) == 6 and alone.results.drop("seconds").equals(together.results.drop("seconds"))


def test_the_latex_has_proper_names_and_the_data_sets(compare, out, trainings, shard_folder):
    compare(*QUICK)
    text, cascades = (out / "results.tex").read_text(), cassubts.Shards(shard_folder).cascades
    assert "\nFeature-linear & " in text and "feature-linear" not in text and "MAPE (CasFlow) & MALE & Pearson" in text
    assert f"Growth, mean & {cascades['growth'].mean():.1f}" in text


def test_forecasts_made_elsewhere_get_the_scores_of_the_same_forecasts_made_here(compare, out, trainings, tmp_path):
    compare(*QUICK)
    ours = pl.read_csv(out / "results.csv").filter(model="feature-linear").row(0, named=True)
    table = pl.read_parquet(out / ours["run"] / "predictions.parquet").reverse()
    table.write_csv(tmp_path / "all.csv", separator=";", decimal_comma=True)
    table.filter(split="test").write_parquet(tmp_path / "test.parquet")
    result = compare(*QUICK, *(f"--predictions=Theirs={tmp_path / name}" for name in ("all.csv", "test.parquet")))
    theirs = pl.read_csv(out / "results.csv").filter(model="Theirs")
    assert theirs["seed", "msle", "val_msle"].rows() == [
        (0, pytest.approx(ours["msle"]), pytest.approx(ours["val_msle"])),
        (1, pytest.approx(ours["msle"]), None),
    ]
    assert "Theirs" in result.stdout and "made elsewhere" in Page(out / "report.html").text

    for wrong, message in [
        (table[1:], "lacks 1 of"),
        (pl.concat([table, table[:1].with_columns(predicted=0.5)]), "two"),
    ]:
        wrong.write_csv(tmp_path / "wrong.csv")
        assert message in compare(*QUICK, "--predictions", f"Theirs={tmp_path / 'wrong.csv'}").stderr
    assert "no model of this comparison has" in compare(*QUICK, "--predictions", "mean=all.csv").stderr


@pytest.mark.parametrize(
    ("model", "settings", "encodings"),
    [("cascn", {"learning_rate": "0.01,0.02"}, 2), ("cascn", {"snapshots": "2,3", "width": 4}, 4), ("deepcas", {}, 4)],
)
def test_cascades_are_encoded_again_only_if_that_could_differ(
    shard_folder, out, trainings, monkeypatch, model, settings, encodings
):
    calls, encode, seeds = [], model_class(model).encode, 1 if "width" in settings else 2
    monkeypatch.setattr(model_class(model), "encode", lambda *arguments: calls.append(1) or encode(*arguments))
    last = cassubts.compare(
        shard_folder, out=out, models=model, seeds=seeds, epochs=1, settings={model: settings}
    ).results.row(-1, named=True)
    assert len(calls) == encodings  # one to fit and one to score, each time
    alone = cassubts.train(
        shard_folder, model, out=out / "alone", seed=last["seed"], settings=json.loads(last["settings"])
    )
    assert alone.metrics["test"]["msle"] == last["msle"]
