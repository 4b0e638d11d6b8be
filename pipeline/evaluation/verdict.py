"""The model gate: whether the candidate may be pushed, why, and what to do if not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from pipeline.config.operations import Gate
from pipeline.evaluation.results import (
    BASELINE,
    ITEM_RATE,
    MEAN_RATE,
    OBJECTIVE,
    OVERALL,
    PAIRED,
    UNSEEN,
    UNSEEN_OBJECTIVE,
    Baseline,
    Change,
    Metrics,
    Slice,
)

_ABOVE_CHANCE = 3  # standard errors: random scores pass about once in a thousand runs
_CLEARLY = 2  # standard errors
_NEARLY_PERFECT = 0.95
_LOWER_IS_BETTER = ("logloss", "calibration_error")
_NEVER_EXCUSED = ("logloss", "same_moment_gauc")
_RETRAIN = "Check what changed in the config or the data; `dinflow compare` tries other models."
_RECALIBRATE = "Check the validation split's click rate, and training.calibrate."


@dataclass(frozen=True)
class Live:
    """What the gate knows of the live version."""

    number: int
    obstacle: str | None = None  # why it could not score the split
    doubt: str | None = None  # why its figures may be too good
    losses: dict[str, Change] = field(default_factory=dict)
    season: dict[str, float] = field(default_factory=dict)  # the fall that the calendar explains


class Verdict(NamedTuple):
    blessed: bool
    reason: str
    losses: dict[str, Change] = {}  # for the next run


def verdict(slices: list[Slice], live: Live | None, gate: Gate) -> Verdict:
    by_key = {(each.name, each.value): each for each in slices}
    overall = by_key[OVERALL]
    test, baselines = overall.candidate, overall.baselines
    on_its_own = chain(_on_its_own(test, baselines, live, gate), _unlearned(slices, gate))
    if problem := next(on_its_own, None):
        return Verdict(False, problem)
    if live is None:
        return Verdict(True, f"{_merits(test)}, and no model is live. {_against(baselines)}")

    unseen = by_key.get(UNSEEN)
    if unseen is None or unseen.live is None or "logloss" not in unseen.changes:
        cause = live.obstacle or "it was trained on the test period"
        return _not_comparable(test, live, cause, gate)
    if _is_too_good(unseen.candidate, unseen.live) and not gate.accept_changes:
        return Verdict(
            False,
            f"Test GAUC {test.gauc:.4f} is too good to be true beside live version {live.number}'s "
            f"{unseen.live.gauc:.4f}. Look for an input that has begun to hold the label. If the "
            "gain is real, run with --accept-changes.",
        )
    falls = {n: _fall(n, change, live.season.get(n, 0)) for n, change in unseen.changes.items()}
    if live.doubt:  # noise alone should not keep such a model in service
        falls = {n: Change(value=f.value, error=_CLEARLY * f.error) for n, f in falls.items()}
    losses = _added_up(falls, live.losses)
    problems = list(_against_live(unseen.changes, falls, unseen.live, losses, gate))
    problems += _fallen_objectives(slices, gate)
    if problems and live.doubt:
        return _not_comparable(test, live, live.doubt, gate)
    if problems:
        advice = (
            _RECALIBRATE if _too_far(falls, "calibration_error", gate, unseen.live) else _RETRAIN
        )
        worse = f"The candidate is worse than live version {live.number}"
        return Verdict(False, f"{worse}: {'; '.join(problems)}. {advice}")
    changes = _listed(unseen.changes, "gauc", "same_moment_gauc", "logloss")
    held = f"{_merits(test)}, and holds against live version {live.number}: {changes}."
    if _too_far(falls, "gauc", gate, unseen.live):
        held += " The fall in GAUC is excused, as the other two hold."
    return Verdict(True, f"{held} {_against(baselines)}", losses)


def tolerance(name: str, gate: Gate, other: Metrics) -> float:
    if name == "logloss":
        share = 2 * gate.tolerance if gate.logloss_tolerance is None else gate.logloss_tolerance
        return share * other.logloss
    return math.log1p(gate.calibration_tolerance) if name == "calibration_error" else gate.tolerance


def _on_its_own(
    test: Metrics, baselines: dict[str, Baseline], live: Live | None, gate: Gate
) -> Iterator[str]:
    """The reasons to refuse a model, however it compares with the live one."""
    if test.gauc is None:
        yield (
            "GAUC is undefined: no user has both a click and a skip in the test split. "
            "Lengthen data.split.test."
        )
    elif (skill := _skill(test)).value <= skill.needed:
        yield (
            f"Test {skill.name} {skill.value:.4f} is not clearly better than chance: with "
            f"{skill.users:,} users it must exceed {skill.needed:.4f}. Check the label column "
            "and the test period, or bring more data."
        )
    item_rate = baselines[ITEM_RATE]
    worse = item_rate.changes.get("logloss")
    allowed = tolerance("logloss", gate, item_rate) + (live.season.get("logloss", 0) if live else 0)
    if worse and worse.value > allowed + _CLEARLY * worse.error:
        is_off = abs(math.log(test.calibration or 1)) > tolerance("calibration_error", gate, test)
        advice = "Bring more data, or try other `model` and `training` settings."
        if is_off:
            advice = f"Its calibration is {test.calibration:.2f}. {_RECALIBRATE}"
        yield (
            f"Test log loss {test.logloss:.4f} is clearly worse than the item click rate's "
            f"{item_rate.logloss:.4f}: {worse}. {advice}"
        )
    if gate.beat_baseline:
        changes = baselines[BASELINE].changes
        for name in _fair_to_compare(baselines[BASELINE]):
            if (
                name in changes
                and _fall(name, changes[name]).value > _CLEARLY * changes[name].error
            ):
                yield (
                    f"The candidate is clearly worse than the baseline: {_listed(changes, name)}. "
                    "Give it the features that your present model has, or unset gate.beat_baseline."
                )


def _own_gate(objective: str, gate: Gate) -> Gate:
    if objective not in gate.tolerances:
        return gate
    own = {"tolerance": gate.tolerances[objective], "logloss_tolerance": None}
    return gate.model_copy(update=own)


def _unlearned(slices: list[Slice], gate: Gate) -> Iterator[str]:
    """Further objectives that one number would predict better."""
    for each in (each for each in slices if each.name == OBJECTIVE):
        mean = each.baselines[MEAN_RATE]
        if _too_far(mean.changes, "logloss", _own_gate(each.value, gate), mean, _CLEARLY):
            yield (
                f"The test log loss of {each.value}, {each.candidate.logloss:.4f}, is clearly "
                f"worse than its mean rate's {mean.logloss:.4f}: {mean.changes['logloss']}. Check "
                f"its outcomes in the newest days, or raise gate.tolerances.{each.value}."
            )


def _fallen_objectives(slices: list[Slice], gate: Gate) -> Iterator[str]:
    """Each further objective is another chance of a false alarm, so a fall must be clear."""
    for each in slices:
        if each.name == UNSEEN_OBJECTIVE and each.live:
            own = _own_gate(each.value, gate)
            falls = {name: _fall(name, change) for name, change in each.changes.items()}
            for name in (*_NEVER_EXCUSED, "calibration_error"):
                if _too_far(falls, name, own, each.live, _CLEARLY):
                    allowed = f"the tolerance is {tolerance(name, own, each.live):.4f}"
                    yield f"for {each.value}, {_listed(each.changes, name)}, where {allowed}"


def _is_too_good(ours: Metrics, theirs: Metrics) -> bool:
    """Next to perfect, with a fifth of the misordered pairs that the live model has."""
    if ours.gauc is None or theirs.gauc is None:
        return False
    return ours.gauc > _NEARLY_PERFECT and 1 - ours.gauc < (1 - theirs.gauc) / 5


class _Skill(NamedTuple):
    name: str
    value: float
    error: float
    users: int

    @property
    def needed(self) -> float:
        return 0.5 + _ABOVE_CHANCE * self.error


def _skill(test: Metrics) -> _Skill:
    """The figure that must beat chance.

    Plain GAUC is the last resort. A user's later histories hold the earlier labels, so on coin
    flips a score that merely falls after each click already reaches 0.6.
    """
    assert test.gauc is not None
    by_chance = test.gauc_chance_error or 0  # the floor: a few users can agree by luck
    if test.same_moment_gauc is None:
        return _Skill("GAUC", test.gauc, max(test.gauc_error or 0, by_chance), test.gauc_users)
    by_chance *= math.sqrt(test.gauc_users / test.same_moment_users)
    error = max(test.same_moment_error or 0, by_chance)
    return _Skill("same-moment GAUC", test.same_moment_gauc, error, test.same_moment_users)


def _fair_to_compare(baseline: Baseline) -> tuple[str, ...]:
    """The present model chose the positions, so their effect would pass for its skill."""
    if baseline.same_position_gauc is not None:
        return ("same_position_gauc",)
    return ("gauc" if baseline.same_moment_gauc is None else "same_moment_gauc", "logloss")


def _fall(name: str, change: Change, excused: float = 0) -> Change:
    fall = change.value * (1 if name in _LOWER_IS_BETTER else -1)
    return Change(value=fall - min(excused, max(fall, 0)), error=change.error)


def _added_up(falls: dict[str, Change], earlier: dict[str, Change]) -> dict[str, Change]:
    """How far each metric has fallen since its best version. Gains pay a loss back."""
    losses = {}
    for name in falls.keys() & {"gauc", *_NEVER_EXCUSED}:
        fall, before = falls[name], earlier.get(name, Change(value=0, error=0))
        if (total := before.value + fall.value) > 0:
            losses[name] = Change(value=total, error=math.hypot(before.error, fall.error))
    return dict(sorted(losses.items()))


def _too_far(
    falls: dict[str, Change], name: str, gate: Gate, live: Metrics, errors: int = 1
) -> bool:
    fall = falls.get(name)
    return fall is not None and fall.value > tolerance(name, gate, live) + errors * fall.error


def _against_live(
    changes: dict[str, Change],
    falls: dict[str, Change],
    live: Metrics,
    losses: dict[str, Change],
    gate: Gate,
) -> Iterator[str]:
    gated = [*_NEVER_EXCUSED, "calibration_error"]
    if "same_moment_gauc" not in changes:  # then nothing can excuse a fall in GAUC
        gated.append("gauc")
    for name in gated:
        allowed = f"the tolerance is {tolerance(name, gate, live):.4f}"
        if _too_far(falls, name, gate, live):
            yield f"{_listed(changes, name)}, where {allowed}"
        elif _too_far(losses, name, gate, live, _CLEARLY):
            total = losses[name].value
            yield f"{PAIRED[name]} has lost {total:.4f} over several versions, where {allowed}"


def _not_comparable(test: Metrics, live: Live, cause: str, gate: Gate) -> Verdict:
    problem = f"{_merits(test)}, but live version {live.number} cannot be compared: {cause}."
    if gate.accept_changes:
        return Verdict(True, f"{problem} The change was accepted.")
    return Verdict(False, f"{problem} To replace it all the same, run with --accept-changes.")


def _merits(test: Metrics) -> str:
    skill = _skill(test)
    return f"Test {skill.name} {skill.value:.4f} is clearly better than chance"


def _against(baselines: dict[str, Baseline]) -> str:
    sentences = []
    for name, baseline in baselines.items():
        shown = _fair_to_compare(baseline) if name == BASELINE else ("gauc", "logloss")
        if listed := _listed(baseline.changes, *shown):
            sentences.append(f"Against the {name}: {listed}.")
    return " ".join(sentences)


def _listed(changes: dict[str, Change], *names: str) -> str:
    return ", ".join(f"{PAIRED[name]} {changes[name]}" for name in names if name in changes)
