import pytest

from cassubts.model import run_folder
from cassubts.model.run_folder import read_run, restore, write_run
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.outputs import drafting


def write(folder, name):
    files = dict.fromkeys(["predictions.parquet", "state.json", "weights.safetensors"], name.encode())
    write_run(folder, {"model": name}, files)


def name_of(folder):
    return read_run(folder)[0]["model"]


def test_one_previous_run_is_kept_and_can_be_restored(tmp_path):
    for name in "abc":
        write(run := tmp_path / "run", name)
    assert (name_of(run), name_of(run / "previous")) == ("c", "b") and not (run / "previous/previous").exists()
    restore(run / "previous")
    assert [name_of(run / place) for place in ("", "previous", "rejected")] == ["b", "c", "c"]
    with pytest.raises(InputError, match="give the previous or rejected folder"):
        restore(run)


@pytest.mark.parametrize("content", ["{", "{}", None])
def test_a_damaged_run_is_replaced_and_does_not_push_out_a_sound_one(tmp_path, content):
    for name in "ab":
        write(run := tmp_path / "run", name)
    (run / "notes.txt").write_text("mine")
    (run / "run.json").write_text(content) if content else (run / "run.json").unlink()
    write(run, "c")
    assert (name_of(run), name_of(run / "previous"), (run / "notes.txt").read_text()) == ("c", "a", "mine")


def test_a_users_folder_named_previous_is_left_alone(tmp_path):
    write(run := tmp_path / "run", "a")
    (run / "previous").mkdir()
    with pytest.raises(InputError, match="move it"):
        write(run, "b")


def test_what_killed_writers_left_is_removed_and_a_live_draft_is_not(tmp_path):
    with drafting(tmp_path) as live:
        for name in (".run-abcd1234/draft", ".draft-abcd1234/draft", ".run-settings"):
            (tmp_path / name).mkdir(parents=True)
        write(tmp_path / "run", "a")
        assert {path.name for path in tmp_path.iterdir()} == {"run", ".run-settings", live.parent.name}


def test_a_run_that_is_replaced_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    write(run := tmp_path / "run", "a")
    read_record = run_folder.read_record

    def then_replaced(folder):
        monkeypatch.undo()
        record = read_record(folder)
        write(run, "b")
        return record

    monkeypatch.setattr(run_folder, "read_record", then_replaced)
    assert name_of(run) == "b"
