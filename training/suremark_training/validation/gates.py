"""The checks that a version must pass to go live by itself."""

from typing import Any

from suremark.items import Gates

Figures = dict[str, Any]


def trait_gates(trait: Figures, limits: Gates) -> list[Figures]:
    """Each gate has a status: pass, fail, too_few or undefined."""
    engine, humans = trait["engine"], trait["human_human"]
    key, label = ("qwk", "QWK") if trait["ordered"] else ("kappa", "kappa")
    shortage = _shortage(trait, limits)
    gates = [_gate(label, engine[key], limits.qwk, shortage, at_least=True)]
    if humans:
        fall = None if None in (humans[key], engine[key]) else humans[key] - engine[key]
        few = f"{humans['n']} double-scored responses of the {limits.min_cases} needed" * (
            humans["n"] < limits.min_cases
        )
        gates.append(_gate(f"fall in {label} from human-human", fall, limits.qwk_drop, shortage or few))
    if trait["ordered"]:
        gates.append(_gate("absolute SMD", _size(engine["smd"]), limits.smd, shortage))
        gates.append(_gate("absolute SMD of final scores", _size(trait["final"]["smd"]), limits.smd, shortage))
        for column, subgroup in trait["subgroups"].items():
            gates += [_subgroup_gate(f"{column} {name}", group, limits) for name, group in subgroup["groups"].items()]
            if subgroup["hidden"]:
                few = f"fewer than {limits.min_subgroup} responses in each"
                name = f"absolute DSM for {subgroup['hidden']} small group(s) of {column}"
                gates.append(_gate(name, None, limits.dsm, few) | {"blocks": False})
    return gates


def verdict(traits: dict[str, Figures]) -> Figures:
    unmet = [(gate, f"{name}: {gate['says']}") for name in traits for gate in traits[name]["gates"] if gate["says"]]
    blockers = [words for gate, words in unmet if gate["blocks"]]
    return {"passed": not blockers, "blockers": blockers, "warnings": [w for gate, w in unmet if not gate["blocks"]]}


def _shortage(trait: Figures, limits: Gates) -> str:
    engine = trait["engine"]
    outside = engine["n"] - max(level["n"] for level in engine["by_level"].values())
    if not trait["representative"]:
        return "both scored and deferred responses need human labels"
    if round(engine["effective_n"]) < limits.min_cases:
        return f"the labels count as {engine['effective_n']:.0f} responses of the {limits.min_cases} needed"
    if outside < limits.min_rare:
        return f"{outside} responses outside the commonest level, of the {limits.min_rare} needed"
    return ""


def _subgroup_gate(name: str, group: Figures, limits: Gates) -> Figures:
    gap, interval = _size(group["dsm"]), group["intervals"]["dsm"]
    unsure = gap is not None and gap > limits.dsm and (interval is None or interval[0] <= 0 <= interval[1])
    gate = _gate(f"absolute DSM for {name}", gap, limits.dsm, f"it is {gap:.3f}, but could be zero" if unsure else "")
    return gate | {"blocks": gate["status"] == "fail"}


def _gate(name: str, value: float | None, limit: float, shortage: str, at_least: bool = False) -> Figures:
    if shortage:
        status, says = "too_few", f"too few cases to judge {name} ({shortage})"
    elif value is None:
        status, says = "undefined", f"{name} is undefined, because the scores do not vary"
    elif (miss := limit - value if at_least else value - limit) > 0:
        side = "below the minimum" if at_least else "above the limit"
        status, says = "fail", f"{name} is {value:.3f}, {miss:.3f} {side} of {limit:g}"
    else:
        status, says = "pass", ""
    facts = {"name": name, "value": value, "limit": limit, "at_least": at_least}
    return facts | {"status": status, "says": says, "blocks": status != "pass"}


def _size(value: float | None) -> float | None:
    return None if value is None else abs(value)
