import contextlib
import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suremark import SuremarkError
from suremark.files.outputs import check_output, unquote, write_table
from suremark.inputs.tables import read_table
from suremark.names import level_key

WANTED = {"id": ["id"], "text": ["text"]}
ROWS = [["007", "None"], ["2", "NA"], ["3", 'It\'s "hot", so;\nit\tspreads'], ["4", ""]]


def read(path):
    return [[row.cells["id"], row.cells["text"]] for row in read_table(str(path), WANTED)]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("top", [[["id", "text"]], [["Spring, 2026; form A"], [], [" ID ", "Text", ""]]])
def test_separated_files_read_the_same_however_they_were_saved(tmp_path, separator, encoding, top):
    with open(tmp_path / "t.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows([*top, ROWS[0], ["", ""], [], *ROWS[1:]])
    assert read(tmp_path / "t.csv") == ROWS


def test_a_space_typed_after_each_separator_is_not_part_of_the_value(tmp_path):
    (tmp_path / "t.csv").write_text('id, text\n1, "hot, so fast"\n2, cold\n')
    assert read(tmp_path / "t.csv") == [["1", "hot, so fast"], ["2", "cold"]]


def test_other_formats_read_the_same(tmp_path):
    book = openpyxl.Workbook()
    for row in [["A title"], ["Id", "TEXT"], ROWS[0], [2, "NA"], [], ROWS[2], [4.0, None]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    records = [{"id": name, "text": text} for name, text in ROWS]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, [*records[:3], {"id": 4}])) + "\n\n")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "t.parquet")
    assert [read(tmp_path / name) for name in ("t.xlsx", "t.jsonl", "t.parquet")] == [ROWS] * 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"id,answer\n1,private", "no column 'text'"),
        ("t.csv", b"1,private", "no column 'id', 'text'"),
        ("t.csv", b"id,text,Text\n1,private,b", "two columns named 'text'"),
        ("t.csv", b"id,text\n1,a\n2,private, and more", "row 3 has more cells"),
        ("t.csv", b'id,text\n1,"private\n2,b\n', "row 2 has a stray or unclosed quote"),
        ("t.csv", "id,text\n1,private é".encode("cp1252"), "not UTF-8"),
        ("t.jsonl", b'{"id": 1, "text": "a"}\nprivate', "row 2 is not a JSON object"),
        ("t.xlsx", b"private", "not an xlsx"),
        ("t.parquet", b"private", "not a Parquet"),
        ("t.doc", b"private", "not a table"),
    ],
)
def test_a_bad_table_names_the_cause_and_quotes_no_response(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SuremarkError, match=f"{name}.*{cause}") as caught:
        read(tmp_path / name)
    assert "private" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes("id,text\n1,20 °C é".encode(encoding))
    with pytest.raises(SuremarkError, match=r"not UTF-8.*--encoding"):
        read(tmp_path / "t.csv")
    assert [row.cells["text"] for row in read_table(str(tmp_path / "t.csv"), WANTED, encoding=encoding)] == ["20 °C é"]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "text"], [7, "=it spreads"]]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == [["007", "=it spreads"]]


def valid_file(suffix):
    if suffix in (".csv", ".jsonl"):
        return b'id,text\n1,"a\nb"\n2,c\n' if suffix == ".csv" else b'{"id": 1, "text": "a"}\n'
    file = io.BytesIO()
    if suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"id": ["1"], "text": ["a"]}), file)
    else:
        book = openpyxl.Workbook()
        book.active.append(["id", "text"])
        book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
@given(
    st.floats(0, 1), st.binary(max_size=60) | st.text('{}[]":,;\r\n\0a1', max_size=20).map(str.encode), st.booleans()
)
def test_any_bytes_give_rows_or_our_own_error(tmp_path_factory, suffix, share, damage, cut):
    data, path = valid_file(suffix), tmp_path_factory.getbasetemp() / f"any{suffix}"
    place = int(share * len(data))
    path.write_bytes(data[:place] + damage + (b"" if cut else data[place + len(damage) :]))
    with contextlib.suppress(SuremarkError):
        assert all(isinstance(cell, str) for row in read(path) for cell in row)


@given(
    st.lists(
        st.text(st.sampled_from('ab ,;|\t"\n') | st.characters(codec="utf-8", exclude_characters="\r")), max_size=25
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_no_answer_changes_how_its_table_is_read(tmp_path_factory, texts, separator, quoting):
    path, rows = tmp_path_factory.getbasetemp() / "answers.csv", [[str(k), text] for k, text in enumerate(texts)]
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["id", "text"], *rows])
    assert read(path) == rows


def test_levels_match_however_they_were_typed():
    assert level_key("proficient ") == level_key("Proficient")
    assert level_key("2.0") == level_key("2,0") == level_key(" 2") != level_key("20")


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("=+-@'\"\n,")), min_size=1, max_size=5))
def test_written_text_is_never_a_formula_and_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(str(path), {"id": str, "text": str}, ({"id": text, "text": "-1"} for text in texts))
    cells = [cell for cell, level in read(path) if level == "-1"]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    assert list(map(unquote, cells)) == texts


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def rows():
        yield {"id": "1"}
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(str(tmp_path / "out.csv"), {"id": str}, rows())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_an_output_may_not_be_its_input(tmp_path):
    with pytest.raises(SuremarkError, match="also an input"):
        check_output(f"{tmp_path}/x/../a.csv", [f"{tmp_path}/a.csv"], None)
