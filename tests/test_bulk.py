"""Bulk scoring keeps its work, and destroys nobody else's. A stand-in does the scoring, so that these are quick."""

import json
import os
import stat
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import copy_of, read_csv, republish, write_csv
from suremark import Decision, Reason, Response, Result, SuremarkError, files
from suremark.errors import UnknownItem
from suremark.files.outputs import write_table
from suremark.limits import MAX_BATCH_BYTES
from suremark.results import ItemInfo, TraitResult
from suremark.scoring import parts, rows
from suremark.scoring.batching import response_batches
from suremark.scoring.bulk import Request, Source, Unfinished, carry_out, plan, scored_by
from suremark.scoring.intake import response_sha256
from suremark.store.safety import choose_screen
from suremark_cli.scoring import describe_stored
from suremark_training.augmentation.for_review import augment
from suremark_training.validation.predictions import write_predictions

TEXT, PART = "dye-explanation", 4
IDS = [str(k) for k in range(12)]


class Stopped(BaseException):
    pass


class StandIn:
    """Its level is a digit of the response's hash. It notes the ids that it answers, and `before` sees each first."""

    def __init__(self, field="text", live=1, store="a", before=lambda _: None):
        self.field, self.live, self.store, self.before, self.sent = field, live, store, before, []

    def describe(self, item, version=None):
        if (version or 0) > self.live:
            raise UnknownItem("no such version")
        columns = {"id": "id", self.field: self.field}
        return ItemInfo(item, "", version or self.live, {"score": ["0", "1"]}, columns, 0, self.store)

    def stream(self, responses):
        for response in list(responses):
            reason = self.before(response) or (Reason.UNREADABLE if response.image == b"secret" else Reason.NONE)
            self.sent.append(response.id)
            sha256 = response_sha256(response)
            level = str(int(sha256, 16) % 2)
            facts = {"id": response.id, "item": response.item, "version": response.version, "sha256": sha256}
            traits = {} if reason else {"score": TraitResult(level, level, {"0": 0.1, "1": 0.9})}
            yield Result(**facts, decision=reason.decision, reason=reason, traits=traits, runtime=self.store)


def stop_at(name):
    def before(response):
        if response.id == name:
            raise Stopped

    return before


def run(scoring, source, out, item="item", **options):
    request = Request(Source(str(source)), item, str(out), **{"retry_seconds": 0, **options})
    return carry_out(plan(request, scoring.describe), partial(scored_by, scoring))


def stopped_run(source, out, field="text", at="9", **options):
    with pytest.raises(Stopped):
        run(StandIn(field, before=stop_at(at)), source, out, **options)


def answers(path, texts):
    return write_csv(path, [{"id": name, "text": text} for name, text in texts])


@pytest.fixture(scope="module", autouse=True)
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PART_ROWS", PART)
        yield


@pytest.fixture
def table(tmp_path):
    return answers(tmp_path / "in.csv", [(name, f"private {name}") for name in IDS])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_stopped_run_is_finished_by_the_next_with_the_same_rows(root, table, name):
    run(StandIn(), table, f"{root}/whole/{name}")
    stopped_run(table, out := f"{root}/a/{name}")
    assert files.listing(f"{root}/a") == {}
    assert run(second := StandIn(), table, out)["scored"] == 12 and second.sent == IDS[8:]
    assert files.read(out) == files.read(f"{root}/whole/{name}") and not files.is_folder(parts.parts_folder(out))
    run(third := StandIn(live=2), table, out)
    assert third.sent == IDS and files.read(out) != files.read(f"{root}/whole/{name}")


def test_kept_parts_are_private_and_hold_no_response(table, out):
    stopped_run(table, out)
    kept = list(Path(parts.parts_folder(str(out))).iterdir())
    assert len(kept) == 3 and {stat.S_IMODE(path.stat().st_mode) for path in kept} == {0o600}
    assert not any("private" in path.read_text() for path in kept)


def test_a_slow_run_keeps_less_than_a_whole_part(table, out, monkeypatch):
    monkeypatch.setattr(parts, "SAVE_SECONDS", -1)
    stopped_run(table, out, at="2")
    run(second := StandIn(), table, out)
    assert second.sent == IDS[2:]


def test_a_damaged_part_is_scored_again(table, out):
    stopped_run(table, out)
    next(Path(parts.parts_folder(str(out))).glob("*-0.json")).write_text("[{")
    run(second := StandIn(), table, out)
    assert second.sent == IDS[:4] + IDS[8:]


TABLES = st.dictionaries(st.sampled_from(IDS), st.sampled_from("ab"), min_size=1).map(lambda t: sorted(t.items()))


@settings(max_examples=25)
@given(st.lists(st.tuples(TABLES, st.sampled_from("ab"), st.sampled_from(IDS)), max_size=3), TABLES)
def test_whatever_earlier_runs_kept_the_rows_are_those_of_a_fresh_run(tmp_path_factory, earlier, texts):
    folder = tmp_path_factory.mktemp("runs")
    for other, store, at in earlier:
        with suppress(Stopped):
            source = answers(folder / "in.csv", [*other, ("last", "a")])
            run(StandIn(store=store, before=stop_at(at if at in dict(other) else "last")), source, folder / "out.csv")
    for name in ("out.csv", "fresh.csv"):
        run(StandIn(), answers(folder / "in.csv", texts), folder / name)
    assert read_csv(folder / "out.csv") == read_csv(folder / "fresh.csv")


def test_a_changed_image_is_scored_again_and_the_output_may_lie_among_the_images(tmp_path, out):
    for name in IDS[:10]:
        (tmp_path / f"{name}.png").write_text(name)
    stopped_run(tmp_path, out, "image")
    (tmp_path / "1.png").write_text("redrawn")
    run(second := StandIn("image"), tmp_path, out)
    assert second.sent == ["1", "8", "9"] and [row["id"] for row in read_csv(out)] == IDS[:10]


@pytest.mark.parametrize(
    ("first", "second", "store", "version", "sent"),
    [
        ({}, {}, "a", "1", IDS[8:]),
        ({}, {"version": 1}, "a", "1", IDS[8:]),
        ({}, {"version": 2}, "a", "2", IDS),
        ({"version": 1}, {}, "a", "2", IDS),
        ({}, {"item": "other"}, "a", "2", IDS),
        ({}, {}, "b", "2", IDS),
    ],
)
def test_after_a_promotion_only_the_same_request_keeps_its_version(table, out, first, second, store, version, sent):
    stopped_run(table, out, **first)
    run(promoted := StandIn(live=2, store=store), table, out, **second)
    assert promoted.sent == sent and {row["version"] for row in read_csv(out)} == {version}


@pytest.mark.parametrize(("at", "more"), [("9", "12,another\n"), ("0", "")])
def test_a_changed_table_or_a_run_that_kept_nothing_takes_the_live_version(table, out, at, more):
    stopped_run(table, out, at=at)
    table.write_text(table.read_text() + more)
    run(StandIn(live=2), table, out)
    assert {row["version"] for row in read_csv(out)} == {"2"}


def test_work_from_a_service_that_gives_no_fingerprint_is_not_used_again(table, out):
    with pytest.raises(Stopped):
        run(StandIn(store="", before=stop_at("9")), table, out)
    run(second := StandIn(store=""), table, out)
    assert second.sent == IDS


def test_a_fingerprint_differs_for_other_weights_and_for_another_safety_screen(store, tmp_path):
    copy = copy_of(store, tmp_path)
    first = describe_stored(copy, TEXT, 1)
    assert first == store.manifest(TEXT, 1).info()
    second = republish(copy, TEXT).info()
    choose_screen(copy, b"a vendor's own")
    assert len({first.fingerprint, second.fingerprint, describe_stored(copy, TEXT, 1).fingerprint}) == 3


def test_a_run_is_not_harmed_by_another_that_finishes_meanwhile(table, out, tmp_path):
    other = answers(tmp_path / "other.csv", [(name, "other") for name in IDS])

    def before(response):
        if response.id == "9":
            run(StandIn(), other, out)

    run(StandIn(before=before), table, out)
    run(StandIn(), table, tmp_path / "alone.csv")
    assert read_csv(out) == read_csv(tmp_path / "alone.csv")


def test_kept_rows_do_not_pile_up_in_memory(table, monkeypatch):
    monkeypatch.setattr(rows, "MOST_WAITING", 3)
    scoring, read = StandIn(), []
    info = scoring.describe("item")
    source = list(Source(str(table)).rows(info))
    expected = list(rows.score_rows(scoring, info, ((row, None) for row in source)))
    work = (
        read.append(row) or (row, kept if row.number % 5 else None) for row, kept in zip(source, expected, strict=True)
    )
    for done, row in enumerate(rows.score_rows(scoring, info, work)):
        assert row == expected[done] and len(read) <= done + 3
    assert len(read) == 12 == done + 1


@pytest.mark.parametrize("reason", [Reason.UNAVAILABLE, Reason.MODEL_UNAVAILABLE])
def test_unanswered_rows_fail_the_run_replace_no_file_and_alone_are_scored_again(table, out, reason):
    def down(response):
        return reason if response.id in ("1", "6") else None

    with pytest.raises(Unfinished, match=f"2 {reason}.*same command again") as caught:
        run(StandIn(before=down), table, out)
    assert caught.value.counts["error"] == 2 and read_csv(out)[1]["reason"] == reason
    run(second := StandIn(), table, out)
    good = read_csv(out)
    assert second.sent == ["1", "6"] and {row["decision"] for row in good} == {Decision.SCORED}
    with pytest.raises(Unfinished, match="left as it was"):
        run(StandIn(before=down), table, out, overwrite=True)
    assert read_csv(out) == good


def test_a_run_that_finds_none_of_its_images_leaves_earlier_scores(tmp_path, out):
    (image := tmp_path / "a.png").write_bytes(b"drawn")
    table = write_csv(tmp_path / "in.csv", [{"id": "1", "image": "a.png"}])
    run(StandIn("image"), table, out)
    good = read_csv(out)
    image.unlink()
    with pytest.raises(SuremarkError, match=r"there is no file a\.png.*left as it was"):
        run(StandIn("image"), table, out)
    assert read_csv(out) == good
    assert run(StandIn("image"), table, out, overwrite=True)["error"] == 1


def test_a_scorer_that_comes_back_is_sent_the_rows_that_it_missed(table, out):
    scoring = StandIn(before=lambda response: Reason.UNAVAILABLE if len(scoring.sent) in (3, 4) else None)
    assert run(scoring, table, out, retry_seconds=30)["scored"] == 12 and scoring.sent == [*IDS, "3", "4"]


def test_a_run_waits_out_a_lost_s3_or_else_keeps_its_work(minio, new_bucket, table, monkeypatch):
    out, back = f"{new_bucket()}/out.csv", threading.Thread(target=minio.start)

    def lose(response):
        if response.id == "5":
            minio.stop()

    with pytest.raises(SuremarkError, match=r"AWS_ENDPOINT_URL.*same command again"):
        try:
            run(StandIn(before=lose), table, out)
        finally:
            minio.start()
    monkeypatch.setattr("suremark.files.patience.log.warning", lambda *_: back.start())
    second = StandIn(before=lose)
    assert run(second, table, out, retry_seconds=60)["scored"] == 12 and second.sent == IDS[4:]
    back.join()


def test_an_output_that_cannot_be_written_is_found_before_anything_is_scored(minio, table):
    for out, cause in (("s3://mistyped/out.csv", "bucket does not exist"), (f"{table}/out.csv", "Not a directory")):
        for overwrite in (False, True):
            with pytest.raises(SuremarkError, match=cause):
                run(StandIn(before=stop_at("0")), table, out, overwrite=overwrite)


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "labels.parquet"])
def test_a_file_that_is_no_scores_file_is_replaced_only_when_asked(table, tmp_path, name):
    out, scoring = tmp_path / name, StandIn()
    with_a_rater = rows.score_schema(scoring.describe("item")) | {"rater": str}
    for schema in ({"id": str, "score": str}, with_a_rater, None):
        write_table(str(out), schema, [{"id": "1"}]) if schema else out.write_bytes(b"\xff\0private")
        before = out.read_bytes()
        with pytest.raises(SuremarkError, match=r"already exists.*--overwrite"):
            run(scoring, table, out)
        assert out.read_bytes() == before and not scoring.sent
    out.chmod(0o440)
    with pytest.raises(SuremarkError, match="read-only"):
        run(scoring, table, out, overwrite=True)
    out.chmod(0o640)
    assert not scoring.sent and run(scoring, table, out, overwrite=True)["scored"] == 12
    assert out.read_bytes() != before and stat.S_IMODE(out.stat().st_mode) == 0o640
    out.write_bytes(b"")  # as mktemp leaves it
    assert run(scoring, table, out)["scored"] == 12


def test_other_commands_replace_their_own_tables_and_no_labels(store, text_item, table, out):
    predictions = partial(write_predictions, store, store.manifest(TEXT))
    for write in (predictions, partial(augment, text_item(), "smote")):
        with pytest.raises(SuremarkError, match="already exists"):
            write(str(table))
    assert predictions(str(out)) == predictions(str(out))


def test_a_cell_gives_away_neither_another_files_hash_nor_a_drawing(tmp_path, out, caplog):
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "a.png").write_text("an image")
    (tmp_path / "tables").mkdir()
    cells = ["../secret.txt", "../a.png", tmp_path / "a.png", "data:image/png;base64,private", "private/" * 200]
    table = write_csv(tmp_path / "tables/in.csv", [{"id": k, "image": cell} for k, cell in enumerate(cells)])
    run(StandIn("image"), table, out)
    found = [(row["reason"], bool(row["sha256"])) for row in read_csv(out)]
    assert found == [("unreadable", False), ("", True), ("", True), ("missing_file", False), ("missing_file", False)]
    assert "row 5" in caplog.text and "private" not in caplog.text + out.read_text()


def test_half_an_emoji_or_a_stray_byte_in_an_id_raises_nothing(scorer, tmp_path, out):
    (result,) = scorer.score([Response(json.loads('"a\\ud83d"'), TEXT, text="It spreads.")])
    assert result.id == "a?" and result.traits
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_text("an image")
    run(StandIn("image"), tmp_path, out)
    assert [(row["id"], row["decision"]) for row in read_csv(out)] == [("caf?", "scored")]


def test_long_ids_count_towards_a_batchs_size():
    response = Response("x" * 2**20, "item", text="a")
    sizes = [len(batch) for batch in response_batches([response] * 130)]
    assert sum(sizes) == 130 and max(sizes) * 2**20 < MAX_BATCH_BYTES
