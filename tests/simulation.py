"""Synthetic raters and engines whose true agreement is known, for tests and benchmarks of the statistics."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from suremark.items import Gates, Rubric
from suremark.store.manifest import Model, Outcome
from suremark_training.deferral.threshold import budget_thresholds, candidates
from suremark_training.validation import statistics as st
from suremark_training.validation.comparison import compare, overall
from suremark_training.validation.held_out import HeldOut
from suremark_training.validation.judgement import judge
from suremark_training.validation.sweep import Sweep

MODEL = Model(backbone="none", fingerprint="", cuts={}, views=1, eta=1, early_stopping=False, skip_blank=True)
POPULATION = 200_000


@dataclass(frozen=True)
class World:
    """Each response has a true quality. Raters and the engine see it through noise, and cut it into levels."""

    shares: tuple[float, ...] = (0.25, 0.25, 0.25, 0.25)
    rater_noise: float = 0.15
    engine_noise: float = 0.35
    traits: int = 1
    second_rater: bool = True

    def held_out(self, rows, seed, engine_seed=0):
        """Engines with different seeds are equally good, and make their own errors on the same responses."""
        rng, size = np.random.default_rng(seed), len(self.shares)
        quality = rng.normal(size=(rows, self.traits))
        cuts = ndtri(np.cumsum(self.shares)[:-1]) * np.hypot(1, self.rater_noise)
        labels = np.searchsorted(cuts, quality[..., None] + self.rater_noise * rng.normal(size=(rows, self.traits, 2)))
        labels = np.where([True, self.second_rater], labels, np.nan)

        seen = quality + self.engine_noise * np.random.default_rng([seed, engine_seed, 1]).normal(size=quality.shape)
        trust = 1 / (1 + self.engine_noise**2)  # the engine knows its own noise, so its probabilities are calibrated
        below = ndtr((cuts - trust * seen[..., None]) / np.sqrt(1 - trust + self.rater_noise**2))
        views = np.diff(below, prepend=0, append=1).reshape(rows, 1, -1)

        trait = {"levels": list(range(size)), "second_rater": "second" if self.second_rater else None}
        rubric = Rubric(id="simulated", kind="text", traits={f"t{k}": trait for k in range(self.traits)})
        everyone, none = np.ones(rows, bool), np.full(rows, "", object)
        return HeldOut(
            *(rubric, MODEL, "", [[()] * self.traits], [], 20),
            ids=none,
            groups=np.arange(rows),
            judged=everyone,
            models=np.zeros(rows, int),
            views=views,
            reasons=none,
            alerts=~everyone,
            familiar=everyone,
            labels=labels,
            subgroups=np.empty((rows, 0), object),
        )


def swept(held_out, limits=None):
    budgets = candidates(held_out)
    return Sweep(held_out.rubric, limits or Gates(), budgets, len(budgets))


def judged(held_out):
    sweep = swept(held_out)
    return judge(sweep, sweep.choices[0], 0.02, chosen_here=True)


def falls(evidence):
    """How far final QWK and exact agreement lie below the second rater's."""
    first, ones = evidence.human[:, 0], np.ones(len(evidence.human))
    return [f(first, evidence.second[:, 0], ones) - f(first, evidence.final(0), ones) for f in (st.qwk, st.exact)]


def auto_trials(world, rows, runs):
    """For each run that passes its gates: the true falls at its threshold, those measured, and those reported."""
    population, found = world.held_out(POPULATION, seed=10**6).evidence(0), []
    for seed in range(runs):
        sweep = swept(world.held_out(rows, seed))
        if sweep.passes[0, chosen := sweep.choices[0]]:
            _, threshold, evidence = sweep.candidates[chosen]
            true = falls(replace(population, scored=population.confidence >= threshold))
            optimism = [sweep.optimism(g) for g in sweep.gates if g.key in ("final_qwk_drop", "final_exact_drop")]
            found.append([true, falls(evidence), np.add(falls(evidence), optimism)])
    return np.array(found).reshape(-1, 3, 2).swapaxes(0, 1)


def random_labels_pass(world, rows, seed):
    """Whether an engine passes its gates when its predictions have nothing to do with the labels."""
    held_out = world.held_out(rows, seed)
    return bool(swept(replace(held_out, labels=world.held_out(rows, seed + 10**6).labels)).passes[0].any())


def outcome(live, new, rows, seed, budget=None) -> Outcome:
    """Of comparing two engines on the same responses, each at that budget or else at `auto`'s."""
    evidence, noise = [], 0
    for engine, world in enumerate((live, new)):
        held_out = world.held_out(rows, seed, engine)
        if budget is None:
            sweep = swept(held_out)
            noise = np.hypot(noise, sweep.chosen_automation[1:].std())
            evidence.append(sweep.candidates[sweep.choices[0]].evidence)
        else:
            evidence.append(held_out.evidence(budget_thresholds(held_out, [budget])[0]))
    return overall(compare(held_out.rubric, Gates(), *evidence, noise))
