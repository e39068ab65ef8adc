import os
import subprocess
import sys

from cassubts.flows.cli.shell import text_table


def test_a_table_keeps_every_cell_whole_and_as_text():
    long = "word " * 200 + "end"
    rows = [["id", "count", "note"], ["[red]微博[/]", "7", long], [":smile:", "1,200", "a\x1b[2J\nb"]]
    assert text_table(rows, left=(0, 2)).split("\n") == [
        "id            count  note",
        f"[red]微博[/]      7  {long}",
        ":smile:       1,200  'a\\x1b[2J\\nb'",
    ]


def test_text_that_the_terminal_lacks_is_escaped():
    code = "from cassubts.flows.cli.shell import plain_errors; plain_errors(print)('\\u5fae')"
    env = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"\\u5fae\n"
