"""Apply a policy to a model's held-out rows, and publish the two as a version. Training and revising both end here."""

from datetime import UTC, datetime

import numpy as np

from suremark.items import Policy
from suremark.store import Manifest, Store
from suremark.store.manifest import REPORT, Expected, StoredFile, TrainingRecord
from suremark_training.deferral.threshold import candidates, fixed_threshold
from suremark_training.validation.evidence import Candidate
from suremark_training.validation.held_out import HeldOut
from suremark_training.validation.judgement import judge
from suremark_training.validation.pairing import Responses, compare_with_live
from suremark_training.validation.report import render_report
from suremark_training.validation.sweep import Sweep


def judge_and_publish(
    store: Store,
    held_out: HeldOut,
    policy: Policy,
    training: TrainingRecord,
    files: dict[str, StoredFile],
    responses: Responses | None = None,
) -> Manifest:
    """`files` are the model's, which are already in the store."""
    sweep, chosen, sentence = _apply(policy, held_out, training)
    _, threshold, evidence = sweep.candidates[chosen]
    figures = judge(sweep, chosen, policy.read_behind, chosen_here=bool(policy.deferral.auto))
    figures["warnings"] += _caveats(policy, held_out, training)
    expected = _expected(held_out, sweep.candidates[chosen], sweep.chosen_automation if policy.deferral.auto else None)
    draft = Manifest(
        version=0,
        created=datetime.now(UTC),
        item=held_out.rubric,
        model=held_out.model,
        policy=policy,
        threshold=threshold,
        files=files,
        blockers=figures["blockers"],
        expected=expected,
        comparison=compare_with_live(store, held_out, policy, evidence, expected.threshold_noise, responses),
        training=training,
        validation=figures | {"policy": sentence, "threshold": threshold, "out_of_fold": held_out.out_of_fold},
    )
    return store.publish(draft, lambda m: {REPORT: render_report(m.item, policy.gates, m.validation, m).encode()})


def _apply(policy: Policy, held_out: HeldOut, training: TrainingRecord) -> tuple[Sweep, int, str]:
    """The gates at every budget, which candidate the policy takes, and a sentence on why."""
    budgets = candidates(held_out)
    if not policy.deferral.auto:
        threshold, sentence = fixed_threshold(policy.deferral, held_out, training)
        own = Candidate(policy.deferral.budget, threshold, held_out.evidence(threshold))
        sweep = Sweep(held_out.rubric, policy.gates, [*budgets, own], len(budgets), held_out.tricks)
        return sweep, len(budgets), sentence
    sweep = Sweep(held_out.rubric, policy.gates, budgets, len(budgets), held_out.tricks)
    chosen = int(sweep.choices[0])
    why = "is the least at which every gate holds" if sweep.passes[0, chosen] else "comes nearest to meeting the gates"
    return sweep, chosen, f"The least confident {budgets[chosen].budget:.0%} of responses go to raters, which {why}."


def _expected(held_out: HeldOut, chosen: Candidate, automation: np.ndarray | None) -> Expected:
    evidence = chosen.evidence
    given = evidence.engine[evidence.scored].astype(int)
    return Expected(
        deferral_rate=1 - evidence.scored.mean(),
        level_shares={
            name: (np.bincount(given[:, t], minlength=len(levels)) / max(1, len(given))).tolist()
            for t, (name, levels) in enumerate(held_out.rubric.levels.items())
        },
        mean_views=held_out.replay(chosen.threshold).views[held_out.judged].mean(),
        threshold_noise=0 if automation is None else automation[1:].std(),
    )


def _caveats(policy: Policy, held_out: HeldOut, training: TrainingRecord) -> list[str]:
    caveats = []
    if training.used_reviewed_rows:
        caveats.append("the reviewed synthetic rows were made with the judged labels in view, which may flatter it")
    if policy.alerts != held_out.phrases:
        caveats.append("the item's tables have moved or changed, so these figures do not count the new alert phrases")
    return caveats
