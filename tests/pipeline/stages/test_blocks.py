from cassubts.pipeline.raw import files
from cassubts.pipeline.stages import blocks, runner
from cassubts.pipeline.storage import store


def test_processes_build_the_shards_that_threads_do(prep, dump, content_of, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 50_000)
    threads, started, start = prep(raw=dump), [], runner.process_pool
    monkeypatch.setattr(runner.Runner, "workers", 16)
    monkeypatch.setattr(blocks, "MOST_IN_THREADS", 0)
    monkeypatch.setattr(runner, "process_pool", lambda workers, env: started.append(workers) or start(1, env))
    assert content_of(prep(raw=dump)) == content_of(threads)
    assert started == [16]


def test_a_change_in_any_piece_of_an_input_changes_its_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PIECE", 2)
    path, contents, digests = tmp_path / "input", [b"", b"abcde", b"xbcde", b"abcxe", b"abcdx", b"cdabe"], set()
    for content in contents:
        path.write_bytes(content)
        digests.add(store.large_digest(path))
    assert len(digests) == len(contents)
