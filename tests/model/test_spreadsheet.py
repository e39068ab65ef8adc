import polars as pl

from cassubts.model.report.spreadsheet import csv_bytes


def test_only_text_that_would_run_is_changed():
    runs, plain = ["=1+1", "+a", "-2", "@x", " =a", "\tb", '=A("x,y")'], ["007", "a=b", "微博", "it's", "a,b"]
    read = pl.read_csv(csv_bytes(pl.DataFrame({"id": runs + plain}).with_columns(number=-1.5)))
    assert read["id"].to_list() == [f"'{text}" for text in runs] + plain
    assert (read["number"] == -1.5).all()
