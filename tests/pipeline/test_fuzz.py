"""Damaged and blown-up input is read, or refused in one line. For a longer try, run this file with SEED TRIES."""

import gzip
import io
import random
import resource
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import observe
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import resolve

T = 1_352_250_000
CPU_SECONDS, MEMORY = 120, 1 << 30
TABLE = f'cascade,user,parent,time,text\np,a,,{T},"x, ""y""\nz"\np,b,a,2012-11-07 09:30:00+08:00,\nq,c,,{T}500,\n'
MESSAGE = '{"id": %d, "user": {"name": "a"}, "to": [{"id": %d}], "time": "Wed Nov 07 09:00:00 +0800 2012"}\n'
WORK = '{"id": "W%d", "title": "T", "publication_year": 2000, "referenced_works": ["W1"]}'
SAMPLES = {
    "path lines": ("weibo", f"1\t7\t{T}\t3\t7:0 7/8:5 7/8/9:4000\n2\tnull\t2012-11-07\t1\tnull:0\n", {}),
    "sequences with commas": ("paths", f"5 1 {T},2 1.35225006e+9,\n3 {T},4 {T + 9},\n", {}),
    "sequences with spaces": ("paths", "1,340619.47 2,340620.1\n3,340619 4,340621\n", {"time_unit": "h"}),
    "total.txt": ("weibo", "35 2012-11-07-09:00:00 11 2\n12 2012-11-07-09:10:00 13 2012-11-07-12:00:00\n" * 2, {}),
    "repost_data.txt": ("weibo", f"0\t2\n{T}\t11\n{T + 9}\t12\n1\t1\n{T}\t13\n", {}),
    "CSV": ("events", TABLE, {}),
    "CSV with no header": ("events", f"{T};a;p\n{T + 5};b;p\n", {"columns": "time,user,cascade"}),
    "GBK": ("events", TABLE, {"encoding": "gbk"}),
    "messages": ("events", MESSAGE % (1, 0) + MESSAGE % (2, 1), {"user_column": "user.name", "parent_column": "to.id"}),
    "tagged text": ("dblp", "#*A\n#t2000\n#index1\n\n#*B\n#t2001\n#index2\n#%1\n", {}),
    "array": ("dblp", '[\n{\n "_id" : "1",\n "year" : NumberInt(2000),\n "references" : ["2"]\n}\n]', {}),
    "OpenAlex page": ("dblp", f'{{"meta": {{}}, "results": [{WORK % 1}, {WORK % 2}]}}', {}),
    "Semantic Scholar": ("dblp", '{"corpusid": 1, "year": 2000}\n{"citingcorpusid": 1, "citedcorpusid": 2}\n', {}),
    "OpenCitations": ("dblp", "oci,citing,cited,creation,timespan\n1,b,a,2001-05-14,P1Y1M0D\n2,c,a,2002,\n", {}),
}
PIECES = [*(bytes([byte]) for byte in b'\0\xff\n\r\t ,;:/"\\{}[]-.09e'), b"", b"null", b"9" * 25, b"\\ud83d", b"e+999"]


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), data[start : start + rng.randrange(1, 30)]])
        copies = 20_000 if rng.random() < 0.1 and len(data) < 1000 else 1
        data = data[:start] + piece * copies + data[start + rng.choice([0, 0, 1, 1, 5, 20, len(data)]) :]
    return data


def in_a_tar(data):
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("part.gz")).size = len(data := gzip.compress(data, mtime=0))
        archive.addfile(member, io.BytesIO(data))
    return stored.getvalue()[:1024]


def fuzz(seed, tries, folder):
    rng, outcomes = random.Random(seed), set()
    for name, (source, text, options) in SAMPLES.items():
        spans = {"window": "1y", "horizon": "2y"} if source == "dblp" else {"window": "1h", "horizon": "24h"}
        for number in range(tries):
            archived = number % 10 == 9
            data, path = in_a_tar(text.encode()) if archived else text.encode(), folder / f"raw{'.tar' * archived}"
            path.write_bytes(data := mutated(data, rng) if number else data)
            protocol = resolve(PrepOptions(source, skip_bad_lines=number % 3 == 2, **spans, **options))
            try:
                observe(protocol, [path])
                outcomes.add("read")
            except InputError as error:
                assert number, f"{name}: {error}"
                assert "\n" not in str(error), f"{name}: {data[:300]}"
                assert len(str(error)) < 1500, f"{name}: {data[:300]}"
                outcomes.add("refused")
            except BaseException as error:
                raise AssertionError(f"{name}, {protocol.skip_bad_lines=}: {data[:300]}") from error
    assert outcomes == {"read", "refused"}
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) < MEMORY


def test_no_input_crashes_hangs_or_fills_the_memory():
    """A process's peak memory includes its parent's at the start, so a shell comes between."""
    command = ["sh", "-c", f'ulimit -t {CPU_SECONDS}; "$@"; exit $?', "sh", sys.executable, __file__, "0", "30"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        fuzz(int(sys.argv[1]), int(sys.argv[2]), Path(folder))
