import gzip
import json
import pickle
import random
import re
import subprocess
import sys
import zipfile
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from math import log2
from statistics import fmean

import numpy as np
import polars as pl
import pytest

from benchmarks import citations
from benchmarks.citations import text, v10, v12, v13, v14
from benchmarks.yardsticks import labels as yardstick_labels
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe, prepare, run
from cassubts.pipeline.raw import delimited, files
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.sources import dblp
from cassubts.pipeline.sources.dblp import cascades, parsing
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.task.options import PrepOptions

SETTINGS = {"window": "4y", "horizon": "6y", "until": "2009", "min_observed": 3}
ALL = {"window": "1y", "horizon": "2y", "until": "2020", "min_observed": 1}
DECOY = 'é "year": 1901, }, {"id": "9"} ] NumberInt( NumberInt(3) \\ #index7 #t1902 #%1'


def simulate(size, seed=0):
    """Papers that also cite themselves, later papers, unknown papers and one paper twice."""
    rng = random.Random(seed)
    return [
        {
            "id": str(number),
            "title": DECOY,
            "year": 2000 + 10 * (number - 1) // size,
            "references": [str(1 + int((number + 12) * rng.random() ** 1.5)) for _ in range(rng.choice([0, 2, 5, 9]))],
            "abstract": DECOY,
        }
        for number in range(1, size + 1)
    ]


PAPERS = simulate(200)


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
    return path


@pytest.fixture
def prep(tmp_path):
    """Prepare a path, or the content of one file."""

    def shards(raw, settings=SETTINGS, **options):
        raw = raw if isinstance(raw, type(tmp_path)) else write(tmp_path / "dump", raw)
        return Shards(prepare("dblp", raw=raw, out=tmp_path / "out", **settings | options).path)

    return shards


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 5000)
    monkeypatch.setattr(dblp, "EVENTS_A_BLOCK", 300)
    monkeypatch.setattr(cascades, "_TRIES", 100)


def labels(shards):
    return sorted(shards.cascades.select("cascade_id", "observed", "growth").rows())


def content(shards):
    return (
        shards.cascades.drop("title", strict=False).rows(),
        shards.nodes().rows(),
        shards.events().rows(),
        shards.manifest["counts"],
    )


def edges(shards):
    user = {(name, node): user for name, node, user in shards.nodes().select("cascade_id", "node", "user").rows()}
    return {(name, user[name, one], user[name, other], time) for name, one, other, time in shards.edges().rows()}


def by_hand(papers, silence=4):
    """The labels and edges under `SETTINGS`."""
    year = {paper["id"]: paper["year"] for paper in papers}
    cites = {paper["id"]: set(paper["references"]) - {paper["id"]} for paper in papers}
    rows, links = [], set()
    for root, posted in year.items():
        ages = {name: year[name] - posted for name in year if root in cites[name] and year[name] >= posted}
        seen = {name: age for name, age in ages.items() if age < 4}
        silent = any({age, age + 1, age + 2}.isdisjoint(ages.values()) for age in range(silence - 2))
        if len(seen) >= 2 and posted <= 2004 and not silent:
            rows.append((root, len(seen) + 1, sum(4 <= age < 6 for age in ages.values())))
            links |= {(root, root, name, age) for name, age in seen.items()}
            links |= {(root, b, a, max(seen[a], seen[b])) for a in seen for b in cites[a] & seen.keys()}
    return sorted(rows), links


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return content(Shards(prepare("dblp", raw=write(folder / "v10", v10(PAPERS)), out=folder / "out", **SETTINGS).path))


def test_labels_and_edges_are_those_worked_out_by_hand(prep, small_blocks):
    survey = {"id": "survey", "year": 2003, "references": [paper["id"] for paper in PAPERS]}
    shards = prep(v10([*PAPERS, survey]))
    assert len(shards.manifest["files"]["graphs"]) > 1
    assert (labels(shards), edges(shards)) == by_hand([*PAPERS, survey])


def test_silence_is_judged_over_the_window_the_horizon_or_not_at_all(prep):
    papers = simulate(200, seed=3)
    found = [labels(prep(v10(papers), silence=silence)) for silence in ("horizon", "window", "off")]
    assert found == [by_hand(papers, span)[0] for span in (6, 4, 0)]
    assert len(found[0]) < len(found[1]) < len(found[2])


def test_later_edges_include_those_between_citers(prep):
    papers = [
        {"id": "a", "year": 2000},
        {"id": "b", "year": 2000, "references": ["a"]},
        {"id": "c", "year": 2001, "references": ["a", "b"]},
    ]
    later = prep(v10(papers), ALL, later_edges=True).later_edges("a")
    assert set(later.select("parent", "user", "counted").rows()) == {("a", "c", True), ("b", "c", False)}


def test_what_is_left_out_is_counted_by_reason(prep):
    papers = [
        {"id": "a", "year": 2000, "references": ["a", "b", "undated", "unknown"]},
        {"id": "b", "year": "2001", "references": ["a", "a"]},
        {"id": "b", "year": 2001, "references": None},
        {"id": "young", "year": 2020.0},
        {"id": "undated", "references": ["a"]},
        *({"id": f"undated {year}", "year": year} for year in (None, 0, -1, "", "n/a", float("nan"))),
    ]
    shards = prep(v10(papers), ALL)
    counts = shards.manifest["counts"]
    assert labels(shards) == [("a", 1, 1), ("b", 1, 0)]
    assert (counts["read"], counts["dropped"]) == (11, {"no_year": 7, "repeated_id": 1, "too_young": 1})
    assert counts["skipped"] == {"outside_dump": 2, "self_citation": 1, "repeated_reference": 1, "older_citer": 1}


def pretty(indent):
    return lambda papers: json.dumps([paper | {"authors": [{"id": 1}, {"id": 2}]} for paper in papers], indent=indent)


LAYOUTS = {
    "v10": v10,
    "v12": v12,
    "v13": v13,
    "v14": v14,
    "one line": json.dumps,
    "indented": pretty(2),
    "not indented": pretty(0),
    "objects in a row": lambda papers: (json.dumps(paper, indent="\t") + "\n" for paper in papers),
    "OpenAlex": citations.openalex,
    "OpenAlex pages": citations.openalex_pages,
    "OpenAlex pages, indented": partial(citations.openalex_pages, indent=2),
    "S2ORC": citations.s2orc,
    "Open Research Corpus": partial(citations.renamed, references="outCitations"),
    "Semantic Scholar API": citations.s2_api,
    "Semantic Scholar data sets": citations.s2_datasets,
    "text": text,
    "text with a count": lambda papers: ["200\n", *text(papers, "#*{title}\n#year{year}\n#citation3\n#index{id}\n")],
    "text with the id first": partial(text, tags="#index {id}\n#* {title}\n#t {year}\n#tag in a title\n"),
    "text with no blank lines": lambda papers: (record[:-1] for record in text(papers)),
    "text with no titles": partial(text, tags="#t{year}\n#index{id}\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_shards(prep, small_blocks, expected, layout):
    data = "".join(LAYOUTS[layout](PAPERS)).encode()
    assert content(prep(data)) == expected
    saved_on_windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n").replace(b"\\u00e9", b"\\ud83d")
    assert content(prep(saved_on_windows.replace("é".encode(), b"\xe9"))) == expected


@pytest.mark.parametrize("layout", [v12, text, citations.openalex_pages, citations.s2_datasets])
def test_titles_stay_with_their_papers(prep, small_blocks, layout):
    papers = [paper | {"title": f"On “{paper['id']}”"} for paper in random.Random(0).sample(PAPERS, 200)]
    found = prep(layout(papers)).cascades
    assert found["title"].to_list() == [f"On “{name}”" for name in found["cascade_id"]]


def test_an_openalex_snapshot_is_read_as_downloaded(prep, expected, tmp_path):
    write(tmp_path / "works/manifest", '{\n  "entries": []\n}')
    for day, papers in (("2024-01-01", PAPERS[:80]), ("2024-02-01", PAPERS[80:])):
        part = gzip.compress("".join(citations.openalex(papers)).encode())
        write(tmp_path / f"works/updated_date={day}/part_000.gz", part)
    assert content(prep(tmp_path / "works")) == expected


def test_open_citations_gives_the_same_labels_and_edges(prep, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 3000)
    shards = prep(citations.open_citations(PAPERS))
    assert (labels(shards), edges(shards)) == by_hand(PAPERS)
    assert "repeated_id" not in shards.manifest["counts"]["dropped"]


def test_open_citations_spans_lead_back_to_the_cited_year(prep):
    rows = {"a": "2010,P3Y", "b": "2010-02,P0Y2M", "c": "2010-03-01,P0Y1M29D", "d": "2010/3/1,P1Y1M0D"}
    rows |= {"e": "2010-12-31,-P0Y0M1D", "f": "2010-05,", "g": ","}
    table = ["id,citing,cited,creation,timespan\n", *(f"1,to {name},{name},{rows[name]}\n" for name in rows)]
    shards = prep(table, ALL)
    years = dict(shards.cascades.filter(pl.col("cascade_id").is_in(list(rows))).select("cascade_id", "posted").rows())
    assert years == {"a": 2007, "b": 2009, "c": 2009, "d": 2009, "e": 2011}
    assert shards.manifest["counts"]["dropped"] == {"no_year": 3}


def test_parts_may_be_zipped_compressed_and_in_different_layouts(prep, small_blocks, expected, tmp_path):
    write(tmp_path / "raw/a.txt.gz", gzip.compress("".join(text(PAPERS[::3])).encode()))
    write(tmp_path / "raw/empty.json", "\n")
    with zipfile.ZipFile(tmp_path / "raw/b.zip", "w") as archive:
        archive.writestr("dblp-ref/0.json", "".join(v10(PAPERS[1::3])))
        archive.writestr("dblp-ref/1.json", "".join(v13(PAPERS[2::3])))
    assert content(prep(tmp_path / "raw")) == expected


def snap(folder, papers, date="{}-03-04"):
    write(folder / "cit.txt", ["# From\tTo\n", *(f"{p['id']}\t{r}\n" for p in papers for r in p.get("references", ()))])
    write(folder / "cit-dates.txt", (f"{paper['id']}\t{date.format(paper['year'])}\n" for paper in papers))
    return folder


@pytest.mark.parametrize("date", ["{}-03-04", "{}"])
def test_an_edge_list_with_dates_gives_the_same_shards(prep, small_blocks, expected, tmp_path, date):
    assert content(prep(snap(tmp_path / "raw", PAPERS, date))) == expected


def test_snap_spells_one_id_in_three_ways(prep, tmp_path):
    write(tmp_path / "raw/a", "1001 9901001\n999 9901001\n")
    write(tmp_path / "raw/b", "# cross-listed papers have ids 11<true_id>\n119901001\t1999-01-01\n0001001\t2000-01-01")
    shards = prep(tmp_path / "raw", ALL)
    assert labels(shards) == [("0001001", 1, 0), ("9901001", 1, 1)]
    assert shards.manifest["counts"]["skipped"] == {"outside_dump": 1}


def test_order_changes_nothing_even_with_repeated_ids(prep, small_blocks):
    papers = [*PAPERS, *simulate(200, seed=1), *(paper | {"year": 2004} for paper in PAPERS[::5])]
    first = content(prep(v10(papers)))
    random.Random(0).shuffle(papers)
    assert content(prep(v10(paper | {"references": paper["references"][::-1]} for paper in papers))) == first


def test_long_ids_stay_whole(prep):
    ids = [2**63 + 1, 2**200, "007", "=1"]
    shards = prep(v10({"id": name, "year": 2000, "references": ids} for name in ids), ALL)
    assert labels(shards) == sorted((str(name), 4, 0) for name in ids)


@pytest.mark.parametrize(
    ("after_2009", "last"),
    [
        ({}, 2008),
        ({2010: 20}, 2009),
        ({2010: 16}, 2009),
        ({2010: 9}, 2009),
        ({2010: 16, 2011: 1}, 2009),
        ({2010: 12, 2011: 11}, 2009),
        ({2015: 1, 2300: 400}, 2008),
    ],
)
def test_the_last_year_of_citations_is_partial(prep, after_2009, last):
    counts = dict.fromkeys(range(2000, 2010), 20) | after_2009
    papers = [{"id": f"{year}-{n}", "year": year, "references": ["a"]} for year in counts for n in range(counts[year])]
    shards = prep(v10([{"id": "a", "year": 2000}, *papers]), ALL, until=None)
    assert f"end of {last}" in shards.manifest["notes"][0]
    assert shards.cascades["posted"].max() == last - 1


def test_dates_that_outlast_the_citations_do_not_extend_the_data(prep, tmp_path):
    uncited = [{"id": f"{year}-{n}", "year": year} for year in range(2010, 2016) for n in range(20)]
    assert labels(prep(snap(tmp_path / "raw", PAPERS + uncited), until=None)) == labels(prep(v10(PAPERS), until=None))


def test_a_changed_until_is_not_served_stale_and_a_late_one_is_doubted(prep):
    assert prep(v10(PAPERS), until="2007").cascades["posted"].max() == 2002
    shards = prep(v10(PAPERS), until="2011")
    assert shards.cascades["posted"].max() == 2006
    assert "complete only to the end of 2008" in shards.manifest["notes"][0]


def test_context_is_that_worked_out_by_hand(prep):
    year = {paper["id"]: paper["year"] for paper in PAPERS}
    cites = {p["id"]: {r for r in p["references"] if r != p["id"] and year.get(r, 9999) <= p["year"]} for p in PAPERS}

    def mean(values):
        return fmean(list(values) or [0])

    def cited(names, start, stop):
        counts = Counter(name for citer in cites if start <= year[citer] < stop for name in cites[citer])
        return mean(log2(1 + counts[name]) for name in names)

    for root, *columns in prep(v10(PAPERS)).cascades.select("cascade_id", "^context_.*$").rows():
        stop, references = year[root] + 4, cites[root]
        citers = [name for name in cites if root in cites[name] and year[name] < stop]
        worked = [len(references), mean(year[root] - year[name] for name in references)]
        worked += [cited(names, start, stop) for names in (references, citers) for start in (0, stop - 1)]
        assert columns == pytest.approx([*worked, mean(log2(len(cites[name])) for name in citers)], abs=1e-5)


def inputs(shards, year):
    rows = shards.cascades.filter(posted=year).sort("cascade_id")
    columns = rows.select("cascade_id", "observed", "^context_.*$").rows()
    return columns, {edge for edge in edges(shards) if edge[0] in rows["cascade_id"]}


def test_nothing_after_the_window_reaches_the_inputs_or_the_cohort(prep):
    whole = inputs(prep(v10(PAPERS)), 2002)
    past = [paper for paper in PAPERS if paper["year"] < 2006]
    assert whole[0]
    assert inputs(prep(v10(past)), 2002) == whole


def test_forecasting_gives_every_paper_a_row_in_the_order_of_the_input(prep, small_blocks, tmp_path):
    trained = prep(v10(PAPERS))
    protocol = type(trained.protocol).from_json(trained.protocol.to_json() | {"end": None})
    new = observe(protocol, [write(tmp_path / "new", v10(PAPERS[::-1]))])
    assert new.cascades["cascade_id"].to_list() == [paper["id"] for paper in PAPERS[::-1]]
    assert (new.cascades["followed"] < 4).to_list() == [paper["year"] > 2005 for paper in PAPERS[::-1]]
    (columns, links), (new_columns, new_links) = inputs(trained, 2002), inputs(new, 2002)
    assert set(columns) <= set(new_columns)
    assert links <= new_links


def test_any_age_keeps_every_paper_with_all_its_citations(prep):
    papers = prep(v10(PAPERS), window="any", horizon="3y", min_observed=None).any_age()
    year = {paper["id"]: paper["year"] for paper in PAPERS}
    cited = Counter(r for p in PAPERS for r in set(p["references"]) - {p["id"]} if year.get(r, 9999) <= p["year"])
    counts = papers.count_before(np.arange(200), np.full(200, 10))
    assert dict(zip(papers.table["cascade_id"], counts, strict=True)) == {name: 1 + cited[name] for name in year}
    assert not [name for name in papers.table.columns if name.startswith("context_")]


def test_a_new_file_is_the_only_one_parsed(prep, expected, tmp_path, monkeypatch):
    write(tmp_path / "raw/old.json", v10(PAPERS[:150]))
    prep(tmp_path / "raw")
    new, parsed, parse = write(tmp_path / "raw/new.json", v10(PAPERS[150:])), [], parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda job, new: parsed.extend(f.path for f in new) or parse(job, new))
    assert content(prep(tmp_path / "raw")) == expected
    assert parsed == [new]


def test_blocks_and_their_results_travel_small(expected, tmp_path):
    def sent(value):
        message = pickle.dumps(value)
        assert len(message) < 3000
        return pickle.loads(message)

    class Remote(Runner):
        @contextmanager
        def pool(self, processes):
            with super().pool() as submit:
                yield lambda work, block: submit(lambda _: sent(sent(work)(sent(block))), None)

    options = PrepOptions("dblp", raw=[write(tmp_path / "raw", v13(PAPERS))], out=tmp_path / "out", **SETTINGS)
    assert content(Shards(run(options, Remote()).path)) == expected


def test_a_large_dump_is_parsed_in_processes(prep, small_blocks, expected, monkeypatch):
    monkeypatch.setattr(parsing, "MOST_IN_THREADS", 0)
    monkeypatch.setattr(Runner, "workers", 2)
    monkeypatch.setattr(parsing.JsonLayout, "parse", None)  # only in this process
    assert content(prep(v12(PAPERS))) == expected


def test_neither_many_citers_nor_many_references_cost_by_the_square(prep, monkeypatch):
    names = [str(number) for number in range(1, 30_001)]
    chain = [{"id": name, "year": 2000, "references": ["hub", str(int(name) - 1)]} for name in names]
    tried, find = [], cascades._find
    monkeypatch.setattr(cascades, "_find", lambda rising, wanted: tried.append(len(wanted)) or find(rising, wanted))
    shards = prep(v10([{"id": "hub", "year": 2000}, {"id": "survey", "year": 2000, "references": names}, *chain]), ALL)
    assert shards.cascades.filter(cascade_id="hub").select("nodes", "edges").row(0) == (30_001, 59_999)
    assert sum(tried) < 10 * len(names)


def test_dense_cascades_go_fewer_to_a_shard(prep, monkeypatch):
    monkeypatch.setattr(dblp, "EVENTS_A_BLOCK", 1600)
    names = [str(number) for number in range(40)]
    shards = prep(v10({"id": name, "year": 2000, "references": names} for name in names), ALL)
    assert shards.cascades["edges"].to_list() == [39 * 39] * 40
    assert len(shards.manifest["files"]["graphs"]) == 3


@pytest.mark.parametrize(
    ("layout", "sound", "broken", "lines_up", "cause"),
    [
        (v10, '"id": "150"', '"id" "150"', 0, "not whole, valid JSON"),
        (v10, '"id": "150"', '"name": "150"', 0, "no `id`"),
        (v10, '"id": "150"', '"id": "150", "x": ' + "[" * 3_000_000, 0, "nested"),
        (v12, '"id":150,', '"id":[150],', 0, "got `array` - at `id`"),
        (v13, '"_id" : "150"', '"_id" : 150"', 1, "not whole, valid JSON"),
        (v14, '"id": "150"', '"id": ""', 0, "length >= 1"),
        (text, "#index150\n", "#inde150\n", 4, "no #index"),
        (text, "#index150\n", "#index150\n#t2001\n", 4, "two years"),
        (text, "#index150\n", f"#index{'1' * 501}\n", 4, "over 500 characters"),
        (v10, '"id": "150"', f'"id": "{"1" * 501}"', 0, "length <= 500"),
    ],
    ids=range(10),
)
def test_a_bad_record_is_named_by_line_or_skipped(prep, small_blocks, layout, sound, broken, lines_up, cause):
    data = "".join(layout(PAPERS))
    line = data[: data.index(sound)].count("\n") + 1 - lines_up
    with pytest.raises(InputError, match=rf"dump, line {line}: .*{cause}.*--skip-bad-lines"):
        prep(data.replace(sound, broken))
    shards = prep(data.replace(sound, broken), skip_bad_lines=True)
    assert shards.manifest["counts"]["dropped"]["bad_line"] == 1
    assert labels(shards) == by_hand(PAPERS[:149] + PAPERS[150:])[0]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (['[\n{"id": 1, "year": 2000}\n'], "line 3: the array has no closing"),
        (['[\n{"id": 1, "year": 2000},\n{"id": 2, "references": [1]'], "line 3: the record is not whole"),
        (['{"id": 1}'], "no record has both an id and a year"),
        (["[]"], "no record has"),
        ([""], "no record has"),
        (["id,title,year\n1,A,2000\n"], "not a citation dump"),
        (['{"id": 1}'.encode("utf-16")], "not UTF-8"),
        (["1 2\n"], "edge list with no dates"),
        (["1 2000-01-01\n"], "give the edge list too"),
        (["1 2\n", '{"id": 1}'], "only one kind"),
        (["1 2\n3\n", "1 2000-01-01\n"], "0, line 2: it does not have two short fields"),
        (
            ['{"id": 1, "year": 2000, "by": {"x": 1}, "cites": [2]}'],
            "no record has references.*'year', 'by', 'cites'\\.",
        ),
        (['{"meta": {}, "results": [{"id": "W1", "publication_year": 2000}]}'], "keys 'id', 'publication_year'\\."),
        (['{"corpusid": 1, "year": 2000}'], "no record has references.*papers and citations together"),
        (["citing,cited,creation,timespan\na,b,2010,3 years\n"], "line 2: its timespan '3 years'"),
        (['{"id": 1, "year": 2020, "references": [2]}'], "cohort is empty.*runs until the end of 2020"),
    ],
)
def test_unusable_input_gets_its_cause(prep, tmp_path, parts, message):
    for number, part in enumerate(parts):
        write(tmp_path / "raw" / str(number), part)
    with pytest.raises(InputError, match=message):
        prep(tmp_path / "raw", ALL)


def test_a_record_past_the_limit_is_refused(prep, small_blocks, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_RECORD", 20_000)
    with pytest.raises(InputError, match="MiB long"):
        prep(json.dumps(PAPERS))


def mutated(data, rng):
    pieces = [b"", b"\n", b"\n\n", b"\0", b"\xff", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b"#index", b"#t", b"9"]
    for _ in range(rng.choice([1, 1, 3])):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 20, len(data)])
        data = data[:start] + rng.choice([*pieces, data[start // 2 : start]]) + data[stop:]
    return data


def plainly_read(data):
    """The records that Python's own parser finds, or None if it refuses the data."""
    data = re.sub(r"NumberInt\((\d+)\)", r"\1", data.decode("latin-1"))
    with suppress(ValueError):
        return json.loads(data) if data.startswith("[") else [json.loads(line) for line in data.splitlines() if line]
    return None


@pytest.mark.parametrize("layout", [v10, v12, v13, v14, text, snap])
def test_damaged_input_is_read_rightly_or_refused_in_one_line(prep, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(files, "BLOCK", 700)
    rng, papers = random.Random(0), [paper | {"title": "", "abstract": "a"} for paper in simulate(12)]
    raw = tmp_path / "raw"
    snap(raw, papers) if layout is snap else write(raw / "dump", layout(papers))
    sound, outcomes = {path: path.read_bytes() for path in sorted(raw.iterdir())}, set()
    for _ in range(30):
        path = rng.choice(list(sound))
        path.write_bytes(data := mutated(sound[path], rng))
        try:
            found = labels(prep(raw, ALL, skip_bad_lines=(skip := rng.random() < 0.3)))
        except InputError as error:
            assert re.fullmatch(r".{20,500}", str(error))
            outcomes.add("refused")
        else:
            outcomes.add("read")
            if not skip and (records := plainly_read(data)):
                assert found == labels(prep(v10(records), ALL))
        path.write_bytes(sound[path])
    assert outcomes == {"read", "refused"}


def test_hepph_has_the_labels_of_the_yardstick(prep, shared):
    dump = shared / "data/hepph/dblp-ref-0.json"
    command = [sys.executable, yardstick_labels.__file__, "dblp", dump]
    output = subprocess.check_output([*command, "--window", "3", "--horizon", "5", "--until", "1999"])
    yardstick = sorted(pl.read_csv(BytesIO(output), schema_overrides={"cascade_id": pl.String}).rows())
    assert labels(prep(dump, {"window": "3y", "horizon": "5y", "until": "1999"})) == yardstick


def test_hep_ph_has_the_same_labels_and_graphs_in_every_layout(prep, shared, tmp_path):
    dump, task = shared / "data/hep-ph-whole/papers.json.gz", {"window": "3y", "horizon": "5y"}
    papers = [json.loads(line) for line in gzip.decompress(dump.read_bytes()).splitlines()]
    layouts = [v12, v13, v14, text, citations.openalex, citations.openalex_pages, citations.open_citations]
    layouts += [citations.s2orc, citations.s2_api, citations.s2_datasets]

    def graphs(raw):
        shards = prep(raw, task)
        return [shards.cascades.drop("title", strict=False), shards.nodes(), shards.events()]

    expected = graphs(dump)
    for raw in (*(layout(papers) for layout in layouts), snap(tmp_path / "snap", papers)):
        assert all(map(pl.DataFrame.equals, graphs(raw), expected, strict=True))


def test_every_sample_has_as_many_papers_as_a_plain_count_finds(prep, shared):
    samples = [path for path in (shared / "data/dblp-samples").rglob("*") if path.is_file()]
    assert samples
    for path in samples:
        data = path.read_bytes()
        if path.parent.name == "text":
            papers = data.count(b"\n#index")
        elif data.startswith(b"["):
            papers = len(json.loads(re.sub(rb"NumberInt\((\d+)\)", rb"\1", data)))
        else:
            papers = len(data.splitlines())
        assert prep(path, ALL).manifest["counts"]["read"] == papers


def test_references_that_match_no_paper_are_refused(tmp_path):
    papers = [{"id": f"W{n}", "year": 2000, "references": ["https://openalex.org/W0"]} for n in range(1001)]
    with pytest.raises(InputError, match=r"no reference is to a paper in the dump.*such as 'W"):
        prepare("dblp", raw=write(tmp_path / "a.json", json.dumps(papers)), out=tmp_path / "out", **ALL)


def test_an_answer_of_the_api_may_hold_null_for_an_unknown_id(tmp_path):
    papers = [{"paperId": "a", "year": 2000}, None, {"paperId": "b", "year": 2001, "references": [{"paperId": "a"}]}]
    out = prepare("dblp", raw=write(tmp_path / "a.json", json.dumps(papers)), out=tmp_path / "out", **ALL).path
    assert sorted(Shards(out).cascades["cascade_id", "growth"].rows()) == [("a", 1), ("b", 0)]
