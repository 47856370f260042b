import csv
import io
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import trustme
import yaml

from suremark import Response, Store, files

ROOT = Path(__file__).parents[1]
EASY_GATES = (
    "gates={final_qwk_drop: 9, final_exact_drop: 9, level_recall_drop: 9, scored_exact: 0, level_error: 9, "
    "final_smd: 9, automation: 0, gamed: 1, beyond_chance: -1, min_cases: 2, min_rare: 1}"
)
BF16_TOLERANCE = 0.02  # the most that a probability may move with the batch; docs/runtimes.md states it


def suremark(*arguments, **options):
    command = [sys.executable, "-m", "suremark_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def needs(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{', '.join(absent)} is not installed")


def rendered(*options):
    """The Helm chart's objects, by kind."""
    needs("helm")
    done = subprocess.run(
        ["helm", "template", "test", ROOT / "helm", *options], capture_output=True, text=True, check=True
    )
    objects = defaultdict(list)
    for found in filter(None, yaml.safe_load_all(done.stdout)):
        objects[found["kind"]].append(found)
    return objects


def certificates(folder):
    """A new authority, and a certificate of its for this machine."""
    folder.mkdir(exist_ok=True)
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")


def republish(store, item, /, **changes):
    manifest = store.manifest(item)
    draft, contents = manifest.model_copy(update=changes), {name: store.read(manifest, name) for name in manifest.files}
    return store.publish(draft.model_copy(update={"files": store.add_files(draft.item.id, contents)}))


def edited(store, item, change, promote=False):
    """A new version whose manifest has been changed as JSON, as another release or a fault might leave it."""
    version = republish(store, item).version
    if promote:
        store.promote(item, version)
    path = Path(store.location, item, f"versions/{version}.json")
    change(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def held_back(item_file, item):
    """The responses of a synthetic item's test table."""
    folder = item_file.parent
    return [
        Response(row["id"], item, (folder / row["image"]).read_bytes() if "image" in row else None, row.get("text"))
        for row in read_csv(folder / "test.csv")
    ]


def upload(folder, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            files.write(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())


def copy_of(store, folder):
    return Store(shutil.copytree(store.location, folder / "store"))


def probabilities(results):
    rows = [[p for trait in r.traits.values() for _, p in sorted(trait.probabilities.items())] for r in results]
    return np.concatenate(rows)


def assert_same(results, expected, tolerance=BF16_TOLERANCE):
    def facts(r):
        return r.id, r.item, r.version, r.sha256, r.decision, r.reason, r.alert, r.read_behind, r.progression

    assert list(map(facts, results)) == list(map(facts, expected))
    assert [[t.level for t in r.traits.values()] for r in results] == [
        [t.level for t in r.traits.values()] for r in expected
    ]
    np.testing.assert_allclose(probabilities(results), probabilities(expected), atol=tolerance)


def assert_same_rows(found, expected):
    for one, other in zip(found, expected, strict=True):
        numbers = [name for name in other if other[name] and ("_p_" in name or name == "confidence")]
        assert [float(one.pop(n)) for n in numbers] == pytest.approx([float(other.pop(n)) for n in numbers], abs=0.02)
        assert one == other
