from pathlib import Path

import pandas as pd
import pytest

from calibrant.data.writer import csv_text, write_batches


def test_text_that_a_spreadsheet_would_run_is_defused():
    frame = pd.DataFrame({"=head": ["=1+1", "@SUM(A1)", "-2+3", "-5", "plain"], "n": -1.5})
    first_cells = [line.split(",")[0] for line in csv_text(frame).splitlines()]
    assert first_cells == ["'=head", "'=1+1", "'@SUM(A1)", "'-2+3", "-5", "plain"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("o.csv", pd.read_csv),
        ("o.tsv", pd.read_table),
        ("o.parquet", pd.read_parquet),
        ("o.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_batches_make_one_table(name, read):
    frame = pd.DataFrame({"id": ["a", "Việt", "c"], "p": [0.25, 0.5, 0.125]})
    write_batches([frame[:2], frame[2:]], Path(name))
    pd.testing.assert_frame_equal(read(name), frame)


def test_a_failure_halfway_leaves_the_old_file_and_no_draft(tmp_path):
    def batches():
        yield pd.DataFrame({"p": [0.5]})
        raise ValueError("a bad row")

    Path("o.csv").write_text("old")
    with pytest.raises(ValueError, match="a bad row"):
        write_batches(batches(), Path("o.csv"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"o.csv": "old"}
