"""The answer that a report opens with, in sentences."""

from suremark_training.validation.figures import Figures


def answer(figures: Figures, read_behind: float) -> str:
    """How the work is divided, and how good the scores are, on the trait that does worst."""
    engine = round(100 * (figures["automation"] or 0))
    twice = f", and {100 * read_behind:.2g}% twice" if read_behind else ""
    work = f"The engine scores {engine}%. Raters score {100 - engine}%{twice}."
    traits = figures["traits"]
    double = {name: trait for name, trait in traits.items() if trait["double_scored"] and _fall(trait) is not None}
    single = {name: t for name, t in traits.items() if name not in double and t["accepted"]["exact"] is not None}
    sentences = [work]
    if double:
        name = max(double, key=lambda name: _fall(double[name]) or 0)
        trait, (key, label) = double[name], _statistic(double[name])
        sentences.append(
            f"Final scores agree with a rater at {label} {trait['expected']['final_agreement']:.2f}, "
            f"against {trait['human_human'][key]:.2f} for a second human{_which(name, double, traits)}."
        )
    if single:
        name = min(single, key=lambda name: single[name]["expected"]["accepted_exact"])
        sentences.append(
            f"The engine's scores match a rater's {single[name]['expected']['accepted_exact']:.0%} of the time"
            f"{_which(name, single, traits)}. Without enough double scores, it is not known how well final scores "
            "agree with an independent rater."
        )
    return " ".join(sentences)


def verdict(figures: Figures) -> str:
    if not figures["passed"]:
        return "The gates are not passed."
    passed = "The gates that can be assessed are passed" if figures["not_assessed"] else "The gates are passed"
    if figures["looser"]:
        return f"{passed}, but under limits looser than the standards: {'; '.join(figures['looser'])}."
    return f"{passed}."


def _statistic(trait: Figures) -> tuple[str, str]:
    return ("qwk", "QWK") if trait["ordered"] else ("kappa", "kappa")


def _fall(trait: Figures) -> float | None:
    humans, final = trait["human_human"][_statistic(trait)[0]], trait["expected"]["final_agreement"]
    return None if humans is None or final is None else float(humans - final)


def _which(name: str, among: Figures, traits: Figures) -> str:
    return "" if len(traits) == 1 else f", on {name}" if len(among) == 1 else f", on the weakest trait, {name}"
