"""Write papers in each of the layouts that `cascade-prep dblp` reads, for the benchmarks and the tests."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from dateutil.relativedelta import relativedelta

Paper = dict[str, Any]
"""A record of V10: `id`, and optionally `year`, `references`, `title` and `abstract`."""


def v10(papers: Iterable[Paper]) -> Iterator[str]:
    return (json.dumps(paper) + "\n" for paper in papers)


def v12(papers: Iterable[Paper]) -> Iterator[str]:
    """Ids that are numbers are written as numbers."""

    def number(name: str) -> int | str:
        return int(name) if re.fullmatch(r"[1-9]\d*", name) else name

    def record(paper: Paper) -> str:
        references = [number(name) for name in paper.get("references", ())]
        return json.dumps(paper | {"id": number(paper["id"]), "references": references}, separators=(",", ":"))

    return _array(map(record, papers), "\n,")


def v13(papers: Iterable[Paper]) -> Iterator[str]:
    def value(item: Any) -> str:
        if isinstance(item, list):
            return "[\n" + ", \n".join(f"        {json.dumps(each)}" for each in item) + "\n    ]"
        return f"NumberInt({item})" if isinstance(item, int) else json.dumps(item)

    def record(paper: Paper) -> str:
        fields = (f'    "{"_id" if key == "id" else key}" : {value(item)}, \n' for key, item in paper.items())
        return "{ \n" + "".join(fields) + '    "venue" : {\n        "_id" : "v", "year" : NumberInt(1900)\n    }\n}'

    return _array(map(record, papers), ",\n")


def v14(papers: Iterable[Paper]) -> Iterator[str]:
    return _array(map(json.dumps, papers), ",\n")


def text(
    papers: Iterable[Paper], tags: str = "#*{title}\n#@An Author\n#t{year}\n#cA venue\n#index{id}\n"
) -> Iterator[str]:
    for paper in papers:
        references = "".join(f"#%{name}\n" for name in paper.get("references") or [" "])
        yield tags.format_map({"title": "", "year": ""} | paper) + f"{references}#!{paper.get('abstract', '')}\n\n"


def openalex(papers: Iterable[Paper], prefix: str = "") -> Iterator[str]:
    """As in the snapshot, an abstract is an index from each word to its places."""
    for paper in papers:
        index: dict[str, list[int]] = {}
        for place, word in enumerate(paper.get("abstract", "").split()):
            index.setdefault(word, []).append(place)
        work = {
            "id": prefix + paper["id"],
            "title": paper.get("title"),
            "publication_year": paper.get("year"),
            "authorships": [{"author": {"id": "A1", "display_name": "An Author"}}],
            "referenced_works": [prefix + name for name in paper.get("references", ())],
            "abstract_inverted_index": index,
        }
        yield json.dumps(work) + "\n"


def openalex_snapshot(papers: Iterable[Paper]) -> Iterator[str]:
    return openalex(papers, "https://openalex.org/W")


def openalex_pages(papers: Iterable[Paper], indent: int | None = None) -> Iterator[str]:
    works = map(json.loads, openalex(papers))
    while page := list(islice(works, 25)):
        yield json.dumps({"meta": {"per_page": 25}, "results": page, "group_by": []}, indent=indent) + "\n"
    yield json.dumps({"meta": {"next_cursor": None}, "results": []}, indent=indent)


def renamed(papers: Iterable[Paper], **names: str) -> Iterator[str]:
    return v10({names.get(key, key): value for key, value in paper.items()} for paper in papers)


def s2orc(papers: Iterable[Paper]) -> Iterator[str]:
    return renamed(papers, id="paper_id", references="outbound_citations")


def s2_api(papers: Iterable[Paper]) -> Iterator[str]:
    nested = (each | {"references": [{"paperId": name} for name in each.get("references", ())]} for each in papers)
    yield '{"total": 1, "offset": 0, "data": [' + ",".join(map(str.strip, renamed(nested, id="paperId"))) + "]}"


def s2_datasets(papers: Iterable[Paper]) -> Iterator[str]:
    """Semantic Scholar ships these two kinds of record in different files."""
    for paper in papers:
        yield json.dumps({"corpusid": paper["id"], "title": paper.get("title"), "year": paper.get("year")}) + "\n"
        yield from v10({"citingcorpusid": paper["id"], "citedcorpusid": name} for name in paper.get("references", ()))


def open_citations(papers: Iterable[Paper]) -> Iterator[str]:
    """Each paper gets a day in its year. One that neither cites nor is cited has no row."""
    papers = list(papers)
    days = {each["id"]: date(each["year"], 1, 1) + timedelta(number * 37 % 365) for number, each in enumerate(papers)}
    yield "oci,citing,cited,creation,timespan,journal_sc,author_sc\n"
    for paper in papers:
        for name in paper.get("references", ()):
            created, span = days[paper["id"]], ""
            if name in days:
                gap = relativedelta(created, days[name])
                span = "-" * (created < days[name]) + f"P{abs(gap.years)}Y{abs(gap.months)}M{abs(gap.days)}D"
            yield f"0-0,{paper['id']},{name},{created},{span},no,no\n"


def _array(records: Iterable[str], between: str) -> Iterator[str]:
    yield "[\n"
    for number, record in enumerate(records):
        yield between * bool(number) + record
    yield "\n]"


def rewritten(dump: Path, layout: Callable[[Iterable[Paper]], Iterator[str]]) -> Path:
    """Return a V10 dump in another layout, beside it, making that only the first time."""
    path = dump.with_suffix(f".{layout.__name__}")
    if not path.exists():
        with dump.open() as lines, (draft := path.with_suffix(".tmp")).open("w") as out:
            out.writelines(layout(map(json.loads, lines)))
        draft.rename(path)
    return path
