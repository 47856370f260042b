"""A table as vendors save it gives what a clean one does, through train, score and evaluate."""

import csv
import shutil

import openpyxl
import pytest

from helpers import read_csv, suremark, write_csv
from suremark import Store, SuremarkError, load_item
from suremark.scoring.bulk import Source, score_file
from suremark.store.manifest import WEIGHTS
from suremark_training.data.check import check
from suremark_training.data.draft import draft_item
from suremark_training.train import train
from suremark_training.validation.evaluation import evaluate

DRAWING, TEXT = "dye-drawing", "dye-explanation"


def separated(path, lines, encoding="utf-8", **options):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **options).writerows(lines)


def workbook(path, lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append([int(cell) if cell in ("0", "1") else cell for cell in line])
    book.save(path)


def retyped(lines, suffix):
    return [[cell + suffix if cell in ("0", "1") else cell for cell in line] for line in lines]


FORMS = {
    "semicolons and 1,0.csv": lambda path, lines: separated(path, retyped(lines, ",0"), delimiter=";"),
    "tabs and 1.0.tsv": lambda path, lines: separated(path, retyped(lines, ".0"), delimiter="\t"),
    "BOM and CRLF.csv": lambda path, lines: separated(
        path, [[cell.replace("\n", "\r\n") for cell in line] for line in lines], "utf-8-sig"
    ),
    "headers.csv": lambda path, lines: separated(path, [[f" {name.upper()} " for name in lines[0]], *lines[1:]]),
    "title and empty rows.csv": lambda path, lines: separated(
        path, [["Spring; form A"], [], *lines[:3], [], [""] * len(lines[0]), *lines[3:], []]
    ),
    "workbook.xlsx": lambda path, lines: workbook(path, [["Spring"], *lines]),
    "windows.csv": lambda path, lines: separated(path, lines, "cp1252"),
}


@pytest.fixture(scope="module")
def lines(text_file):
    """With leading zeros, line breaks and a sign outside ASCII."""
    rows = read_csv(text_file.with_name("train.csv"))[:200]
    rows = [row | {"id": f"{k:04}", "text": row["text"] + "\nat 20°"} for k, row in enumerate(rows)]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


@pytest.fixture(scope="module")
def outcome(text_item, scorer):
    def outcome(table, encoding="utf-8"):
        data = f"data={{path: '{table}', encoding: {encoding}}}"
        item, scores = text_item(data, "training.epochs=0", "folds=0"), table.with_name("scores.csv")
        manifest = train(item, Store(table.with_name("models"))).manifest
        score_file(scorer, Source(str(table), encoding), TEXT, str(scores))
        figures = evaluate(item, str(scores), str(table), encoding=encoding).figures
        return manifest.files[WEIGHTS].sha256, manifest.validation, read_csv(scores), figures

    return outcome


@pytest.fixture(scope="module")
def clean(outcome, lines, tmp_path_factory):
    separated(table := tmp_path_factory.mktemp("clean") / "clean.csv", lines, lineterminator="\n")
    found = outcome(table)
    assert found[2][7]["id"] == "0007" and found[3]["labelled"] == 200
    return found


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_files_weights_scores_and_figures(outcome, clean, lines, tmp_path, name):
    FORMS[name](tmp_path / name, lines)
    assert outcome(tmp_path / name, "cp1252" if name == "windows.csv" else "utf-8") == clean


@pytest.fixture
def drawings(drawing_file, tmp_path):
    shutil.copytree(drawing_file.parent / "images", tmp_path / "images")
    return read_csv(drawing_file.with_name("train.csv"))[:60]


def test_windows_paths_and_levels_in_another_case_train_the_same_weights(drawing_item, drawings, tmp_path):
    typed = [row | {"image": row["image"].replace("/", "\\"), "score": f"{row['score'].lower()} "} for row in drawings]
    tables = write_csv(tmp_path / "clean.csv", drawings), write_csv(tmp_path / "typed.csv", typed)
    items = [drawing_item(f"data={table}", "training.epochs=0", "folds=0", "views=2") for table in tables]
    one, other = (train(item, Store(tmp_path / "models")).manifest for item in items)
    assert (one.files[WEIGHTS].sha256, one.validation["traits"]) == (
        other.files[WEIGHTS].sha256,
        other.validation["traits"],
    )


def test_every_sort_of_problem_is_reported_together_by_row(drawing_item, drawings, scorer, tmp_path):
    drawings[3]["id"], drawings[5]["score"], drawings[8]["image"] = drawings[0]["id"], "Great", "gone.png"
    table = write_csv(tmp_path / "t.csv", drawings)
    item = drawing_item(f"data={table}", "backbone=/no/backbone/is/loaded")
    with pytest.raises(SuremarkError, match=r"(?s)row 5: .* row 2.*row 7: 'Great'.*row 10: .*gone.png") as caught:
        train(item, Store(tmp_path / "models"))
    assert check(item).problems == str(caught.value).splitlines()
    with pytest.raises(SuremarkError, match=r"(?s)row 5: .* row 2.*row 10: .*gone.png"):
        score_file(scorer, Source(str(table)), DRAWING, str(tmp_path / "scores.csv"))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_ids_that_look_like_formulas_join_back(text_item, text_file, scorer, tmp_path, suffix):
    ids = ["=1+1", "+1", "-1", "@a", "'=b", "'c"]
    rows = [row | {"id": name} for name, row in zip(ids, read_csv(text_file.with_name("test.csv")), strict=False)]
    table, scores = str(write_csv(tmp_path / "t.csv", rows)), str(tmp_path / f"scores{suffix}")
    score_file(scorer, Source(table), TEXT, scores)
    assert [row.id for row in evaluate(text_item(), scores, table).labelled] == ids


def test_a_drafted_item_names_a_vendors_columns(tmp_path):
    header = ["Student ID", "Response ID", "Answer", "Score", "Score 2", "Mentions heat", "Gender", "Test date"]
    words = ["proficient", "Beginning", "Developing"]
    rows = [
        [k // 2, f"{k:03}", f"answer number {k}", words[k % 3], words[k % 2], int(k % 8 == 0), "FM"[k % 2], k % 2]
        for k in range(60)
    ]
    separated(tmp_path / "Spring 1.csv", [["Spring"], header, *rows], delimiter=";")
    assert suremark("init", "Spring 1.csv", cwd=tmp_path).returncode == 0
    item = load_item(tmp_path / "item.yaml")
    assert (item.id, item.kind, item.subgroups) == ("spring-1", "text", ["Gender"])
    assert (item.columns.id, item.columns.text, item.columns.student) == ("Response ID", "Answer", "Student ID")
    assert item.levels == {"Score": ["Beginning", "Developing", "proficient"], "Mentions heat": ["0", "1"]}
    assert item.traits["Score"].second_rater == "Score 2"

    done = suremark("check", "item.yaml", cwd=tmp_path)
    assert done.returncode == 0 and ["Mentions", "heat", "1", "8", "13%", "rare"] in map(
        str.split, done.stdout.split("\n")
    )
    done = suremark("init", "Spring 1.csv", cwd=tmp_path)
    assert done.returncode == 1 and "already exists" in done.stderr


def test_a_drafted_drawing_item_has_the_tables_levels(drawing_file, tmp_path):
    out = tmp_path / "item.yaml"
    out.write_text(draft_item(str(drawing_file.with_name("train.csv")), str(out), "utf-8"))
    item = load_item(out)
    assert (item.kind, item.levels, check(item).usable) == ("drawing", load_item(drawing_file).levels, 200)
