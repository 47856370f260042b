"""Synthetic items for the demo and the tests. They say nothing about accuracy on real responses."""

import csv
import math
import random
from collections.abc import Callable
from pathlib import Path

import yaml
from PIL import Image, ImageDraw

from suremark.kinds import DRAWING, TEXT

LEVELS = ["Beginning", "Developing", "Proficient"]
AMBIGUOUS = 0.1
SIDE = 448
DEFERRAL = {"budget": 0.25}  # these items are so easy that `auto` would defer nothing, and the demo could not show it

OPENINGS = ["", "", "I think ", "I predict that ", "My answer is that ", "Well, ", "In this experiment "]
PLAIN = [
    "the dye {spreads} in the {cup}",
    "the water in the {cup} turns {red}",
    "the {red} color {spreads} through the {cup}",
    "after a while the whole {cup} looks {red}",
]
IDEAS = {
    "motion": [
        "the {particles} {move} faster in hot water",
        "heat makes the {particles} {move} more quickly",
        "warm {particles} have more energy and {move} faster",
    ],
    "collisions": [
        "the {particles} {bump} the dye",
        "water {particles} {bump} each other and push the dye around",
        "the dye gets moved when {particles} {bump} it",
    ],
    "melting": ["the dye melts in the {cup}", "the heat melts the {red} dye", "the {particles} melt into the water"],
}
IDEA_SHARES = {"motion": 0.5, "collisions": 0.35, "melting": 0.13}
HEDGES = ["maybe the {particles} do something", "it might be the heat or the {particles}", "the {particles} change"]
WORDS = {
    "spreads": ["spreads", "spreads out", "mixes", "goes everywhere"],
    "cup": ["cup", "glass", "beaker", "jar", "dish"],
    "red": ["red", "pink", "reddish"],
    "particles": ["particles", "molecules", "atoms", "partickles"],
    "move": ["move", "travel", "go", "zoom around"],
    "bump": ["bump into", "hit", "collide with", "crash into"],
}

Row = dict[str, str]


def drawing_item(folder: Path, train: int, test: int, seed: int = 0) -> Path:
    """Write `item.yaml`, `train.csv`, `test.csv` and the images, and return the item file."""
    rng = random.Random(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)

    def row(name: str) -> Row:
        level = rng.randrange(3)
        # An ambiguous drawing lies between two levels, and its rater gave it one of them.
        between = min(1.5, max(0.5, level + rng.choice((-0.5, 0.5))))
        draw_diffusion(between if rng.random() < AMBIGUOUS else level, rng).save(folder / f"images/{name}.png")
        return {"id": name, "image": f"images/{name}.png", "score": LEVELS[level]}

    item = {
        "id": "dye-drawing",
        "kind": DRAWING.name,
        "prompt": "Draw a model of how red dye spreads through water. (Synthetic responses.)",
        "traits": {"score": {"levels": LEVELS, "description": "Shows the particles, and then also their motion"}},
        "backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "deferral": DEFERRAL,
        "folds": 0,
        "training": {"epochs": 4, "learning_rate": 0.001},
    }
    return _write(folder, item | {"seed": seed}, row, train, test)


def text_item(folder: Path, train: int, test: int, seed: int = 0) -> Path:
    rng = random.Random(seed)

    def row(name: str) -> Row:
        present = {idea: rng.random() < share for idea, share in IDEA_SHARES.items()}
        clauses = [rng.choice(IDEAS[idea]) for idea in IDEAS if present[idea]]
        if rng.random() < AMBIGUOUS:  # raters disagree on whether a hedge shows motion
            clauses.append(rng.choice(HEDGES))
            present["motion"] |= rng.random() < 0.5
        rng.shuffle(clauses)
        text = rng.choice(OPENINGS) + rng.choice(PLAIN)
        for number, clause in enumerate(clauses):
            text += (rng.choice([" and ", ". Also ", ", and "]) if number else " because ") + clause
        text = text.format_map({slot: rng.choice(choices) for slot, choices in WORDS.items()})
        return {"id": name, "text": f"{text[0].upper()}{text[1:]}.", **{k: str(int(v)) for k, v in present.items()}}

    descriptions = {
        "motion": "Says that particles move faster in hot water",
        "collisions": "Says that particles collide",
        "melting": "Says, wrongly, that the dye melts",
    }
    item = {
        "id": "dye-explanation",
        "kind": TEXT.name,
        "prompt": "Explain why dye spreads faster in hot water. (Synthetic responses.)",
        "traits": {name: {"levels": [0, 1], "description": words} for name, words in descriptions.items()},
        "progression": [
            {"level": 2, "when": {"motion": 1, "collisions": 1, "melting": 0}},
            {"level": 1, "when": {"motion": 1}},
            {"level": 0},
        ],
        "backbone": "sentence-transformers/all-MiniLM-L6-v2",
        "deferral": DEFERRAL,
        "folds": 0,
        "training": {"epochs": 3},
    }
    return _write(folder, item | {"seed": seed}, row, train, test)


def draw_diffusion(level: float, rng: random.Random) -> Image.Image:
    """A beaker with a cloud of dye (0), with particles (1), or with particles and arrows (2)."""
    image = Image.new("RGB", (SIDE, SIDE), "white")
    pen = ImageDraw.Draw(image)
    left, top = rng.randint(50, 120), rng.randint(60, 130)
    right, bottom = rng.randint(330, 400), rng.randint(340, 410)
    corners = [(left, top), (left, bottom), (right, bottom), (right, top)]
    pen.line([(x + rng.gauss(0, 5), y + rng.gauss(0, 5)) for x, y in corners], "black", rng.randint(3, 5), "curve")
    red = (rng.randint(190, 240), rng.randint(20, 70), rng.randint(20, 70))

    def spot() -> tuple[float, float]:
        return rng.uniform(left + 35, right - 35), rng.uniform(top + 35, bottom - 35)

    if level < 1:
        (x, y), reach = spot(), rng.uniform(18, 34)
        scribble = [(x + rng.gauss(0, reach), y + rng.gauss(0, reach)) for _ in range(rng.randint(10, 24))]
        pen.line(scribble, red, rng.randint(4, 9), "curve")
    for number in range(0 if level == 0 else rng.randint(2, 4) if level < 1 else rng.randint(8, 14)):
        (x, y), radius = spot(), rng.uniform(7, 11)
        pen.circle((x, y), radius, fill=red if number % 2 else (50, 100, 220))
        if level == 2 or (level > 1 and number < 2):
            heading, length = rng.uniform(0, math.tau), rng.uniform(32, 50)
            tip = (x + length * math.cos(heading), y + length * math.sin(heading))
            pen.line([(x, y), tip], "black", 3)
            for turn in (2.6, -2.6):
                barb = (tip[0] + 12 * math.cos(heading + turn), tip[1] + 12 * math.sin(heading + turn))
                pen.line([tip, barb], "black", 3)
    return image


def _write(folder: Path, item: dict[str, object], row: Callable[[str], Row], train: int, test: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, count in (("train", train), ("test", test)):
        rows = [row(f"{name}-{number:03}") for number in range(count)]
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    (folder / "item.yaml").write_text(yaml.safe_dump(item | {"data": "train.csv"}, sort_keys=False), encoding="utf-8")
    return folder / "item.yaml"
