"""Every example in the README and the manual runs, on small made-up files with the names that the pages use.

A shell example goes through bash, whose commands of ours only note their arguments. They are then run in this process,
which spares each the import of torch. An example that needs a server or a download is marked `<!-- not run: why -->`.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.simulate import simulate
from cassubts.pipeline.sources import SOURCES

ROOT = Path(os.environ.get("CASSUBTS_DOCS", Path(__file__).parents[2]))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {each.name: each for each in entry_points(group="console_scripts") if each.name.startswith("cascade-")}
EXAMPLE = re.compile(r"(<!-- not run: .*-->\n)?^```(sh|console|python|toml)\n((?s:.*?))^```", re.MULTILINE)
ELSEWHERE = ("make", "pip", "prefect", "dask", "source")
QUICKLY = {
    "cascade-train": ["--epochs", "1"],
    "cascade-compare": ["--epochs", "1", "--seeds", "1"],
    "cascade-schedule": ["--check"],
    "synthetic": ["--cascades", "600"],
}


def run(name, *arguments):
    quickly = QUICKLY.get(name) or QUICKLY.get(arguments[0], [])
    result = CliRunner().invoke(COMMANDS[name].load(), [*arguments, *quickly], catch_exceptions=False)
    assert result.exit_code == 0, f"{name} {' '.join(arguments)}\n{result.output}"


def table(lines):
    rows = []
    for name, _, posted, _, events in (line.split("\t") for line in lines):
        for path, age in (event.split(":") for event in events.split()):
            *_, parent, user = [None, *path.split("/")]
            rows.append((name, user, parent, int(posted) + int(age)))
    return pl.DataFrame(rows, ["cascade", "user", "parent", "time"], orient="row")


def reddit(lines):
    """Return the lines of Reddit's two dumps."""
    submissions, comments = [], []
    for name, root, posted, _, events in (line.split("\t") for line in lines):
        submissions.append({"id": f"s{name}", "author": f"u{root}", "created_utc": int(posted)})
        messages = {root: f"t3_s{name}"}
        for path, age in (event.split(":") for event in events.split()[1:]):
            above, _, user = path.rpartition("/")
            own = {"id": f"c{len(comments)}", "author": f"u{user}", "created_utc": int(posted) + int(age)}
            comments.append(own | {"link_id": f"t3_s{name}", "parent_id": messages[above]})
            messages[path] = f"t1_{own['id']}"
    return [[json.dumps(row) + "\n" for row in rows] for rows in (submissions, comments)]


def slowed(lines, times):
    """The same cascades, with posts so many times further apart and events so many times later."""
    first = min(int(line.split("\t")[2]) for line in lines)
    for name, root, posted, count, events in (line.split("\t") for line in lines):
        events = re.sub(r":(\d+)", lambda age: f":{int(age[1]) * times}", events)
        yield f"{name}\t{root}\t{first + (int(posted) - first) * times}\t{count}\t{events}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, lines, rng = tmp_path_factory.mktemp("project"), simulate(120), np.random.default_rng(0)
    papers = [
        {"id": str(n), "year": 1984 + n // 25, "references": [str(int(n * rng.random() ** 0.7)) for _ in range(25)]}
        for n in range(425)
    ]
    followed, dump = simulate(150, cut=10**6), "".join(json.dumps(paper) + "\n" for paper in papers)
    files = {
        **dict.fromkeys(["data/raw/weibo/dataset_weibo.txt", "data/demo/dump.txt"], lines),
        **dict.fromkeys(["new.txt", "data/demo/new.txt"], simulate(8, seed=1)),
        **dict.fromkeys(["data/raw/dblp/dump.json", "hepph/dump.json"], dump),
        "weibo-ced/dataset_weibo.txt.gz": followed,
        "weibo-ced/posts.csv": ["cascade,photos\n", *(f"{n},{n % 3}\n" for n in range(150))],
        "twitter.txt": slowed(lines, 20),
        "aps.txt": [re.sub(r"\t14(\d+)\t", lambda m: f"\t{1950 + int(m[1]) % 40}-01-01\t", line) for line in lines],
        **dict(zip(["reddit/submissions.jsonl", "reddit/comments.jsonl"], reddit(followed), strict=True)),
        "feed/events.csv": table(slowed(followed, 4)).write_csv(),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)("".join(content).encode()))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run("cascade-prep", "weibo")
        run("cascade-prep", "weibo", "--raw", "data/demo/dump.txt", "--out", "data/demo/shards")
        run("cascade-train", "--shards", "data/demo/shards", "--out", "data/demo/run")
    return folder


def run_shell(script, notes):
    noting = [f"{name}() {{ printf '%s\\0' {name} \"$@\" >> {notes}; echo >> {notes}; }}" for name in COMMANDS]
    notes.write_text("")
    subprocess.run(
        ["bash", "-ec", "\n".join([*noting, *(f"{name}() {{ :; }}" for name in ELSEWHERE), script])], check=True
    )
    for line in notes.read_text().split("\0\n")[:-1]:
        if "--dask" not in line:  # the cluster has tests of its own
            run(*line.split("\0"))


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_the_examples_run(page, project, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))
    names = {}
    for not_run, language, example in EXAMPLE.findall(page.read_text()):
        if not_run:
            continue
        if named := re.match(r"# (\S+\.(?:toml|py))\n", example):
            Path(named[1]).write_text(example)
        elif language == "python":
            if "_flow(" in example:
                request.getfixturevalue("api")
            exec(compile(example, page.name, "exec"), names)
        elif language == "toml":
            Path("train.toml").write_text(example)
            run("cascade-train", "--config", "train.toml")
        else:
            typed = re.findall(r"^\$ ((?:.*\\\n)*.*)", example, re.MULTILINE) if language == "console" else [example]
            run_shell("\n".join(typed), tmp_path / "noted")


def test_the_architectures_source_reads_its_files(prep, tmp_path, monkeypatch):
    source = ModuleType("cassubts.pipeline.sources.mine")
    exec(EXAMPLE.search((ROOT / "docs/architecture.md").read_text())[3], vars(source))
    monkeypatch.setitem(sys.modules, source.__name__, source)
    monkeypatch.setitem(SOURCES, "paths", replace(SOURCES["paths"], reader="mine"))
    shares = [{"user": "ann", "time": 0}, {"user": "bo", "time": 60}, {"user": "cy", "time": 7200}]
    pl.DataFrame([{"id": "p", "posted": 10**9, "root": "ann", "shares": shares}]).write_parquet(tmp_path / "posts")
    shards = prep(source="paths", raw=tmp_path / "posts", window="1h", horizon="24h")
    assert shards.cascades.select("observed", "growth", "edges").rows() == [(2, 1, 1)]
