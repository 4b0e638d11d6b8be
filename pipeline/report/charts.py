"""The report's charts. Whatever is labelled by a value from the log is a table instead."""

import math
from datetime import timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from pipeline.evaluation.metrics import Z_95
from pipeline.evaluation.results import Change, Curves
from pipeline.ingestion.blocks.events import LONGEST_SESSION
from pipeline.manifest import Manifest
from pipeline.report.drawing import BLUE, GREY, INK, RED, chart
from pipeline.report.formats import change, duration, moment
from pipeline.report.outcome import Outcome
from pipeline.slots import FIRST_POSITIONS

_RUN_STYLES = (("pushed", BLUE, "o"), ("staged", GREY, "s"), ("rejected", RED, "X"))
_GAP_TICKS = (0, 10, 60, 600, 3600, 86_400, 30 * 86_400, 365 * 86_400)  # seconds


@chart
def change_from_live(axes: Axes, gain: Change, tolerance: float, name: str) -> None:
    """For a metric of which more is better."""
    limit = -tolerance - gain.error
    low, high = min(gain.interval[0], limit), max(gain.interval[1], 0)
    margin = 0.2 * (high - low) or 0.01
    colour = RED if gain.value < limit else BLUE
    axes.figure.set_figheight(1.7)  # type: ignore[union-attr]
    axes.set_position((0.04, 0.28, 0.92, 0.54))
    axes.axvspan(low - margin, limit, color=RED, alpha=0.1, lw=0, label="Rejected")
    axes.axvline(0, color=GREY, lw=1, ls="--", label="Same as live")
    axes.errorbar(gain.value, 0, xerr=Z_95 * gain.error, fmt="o", ms=7, capsize=4, color=colour)
    axes.text(gain.value, 0.35, change(gain.value), ha="center", color=colour, weight="bold")
    axes.set(
        xlim=(low - margin, high + margin), ylim=(-0.8, 1), yticks=[], xlabel=f"Change in {name}"
    )


@chart
def ranking_curve(axes: Axes, training: Manifest) -> None:
    epochs = [check.epoch for check in training.checks]
    gaucs = [math.nan if check.gauc is None else check.gauc for check in training.checks]
    if not np.isnan(gaucs).all():
        axes.plot(epochs, gaucs, "o-", color=BLUE, label="GAUC")
    at_one_moment = [check.same_moment_gauc or math.nan for check in training.checks]
    if not np.isnan(at_one_moment).all():
        axes.plot(epochs, at_one_moment, "D-", color=INK, label="Same moment")
    axes.plot(epochs, [check.auc for check in training.checks], "s-", color=GREY, label="AUC")
    _mark_best(axes, training)


@chart
def loss_curve(axes: Axes, training: Manifest) -> None:
    epochs, checks = [check.epoch for check in training.checks], training.checks
    axes.plot(epochs, [check.logloss for check in checks], "o-", color=BLUE, label="Validation")
    losses = [check.train_loss or math.nan for check in checks]
    axes.plot(epochs, losses, "s-", color=GREY, label="Training")
    _mark_best(axes, training)


def _mark_best(axes: Axes, training: Manifest) -> None:
    axes.axvline(training.best.epoch, color=INK, lw=1, ls=":", label="Kept")
    axes.set(xlabel="Epoch", xlim=(0, 1.05 * max(training.checks[-1].epoch, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@chart
def calibration(axes: Axes, curves: Curves) -> None:
    top = 1.08 * max(*curves.mean_scores, *curves.click_rates, 1e-6)
    axes.plot(curves.mean_scores, curves.click_rates, "o-", color=BLUE, label="Candidate", zorder=3)
    axes.plot([0, top], [0, top], color=GREY, lw=1, ls="--", label="Perfect")
    axes.set(xlim=(0, top), ylim=(0, top), xlabel="Mean score", ylabel="Click rate")


@chart
def slot_effects(axes: Axes, impressions: list[int], factors: list[float]) -> None:
    """Without the slots that training never met."""
    slots = np.flatnonzero(impressions)
    names = [*map(str, FIRST_POSITIONS), "none"]
    axes.bar(range(len(slots)), np.take(factors, slots), 0.8, color=BLUE, alpha=0.75)
    named = range(0, len(slots), math.ceil(len(slots) / 12))
    axes.set_xticks(named, [names[slots[place]] for place in named])
    axes.set(xlabel="Position", ylabel="Share of the served score")


@chart
def user_aucs(axes: Axes, curves: Curves, gauc: float) -> None:
    width = 1 / len(curves.user_aucs)
    centres = (np.arange(len(curves.user_aucs)) + 0.5) * width
    axes.bar(centres, curves.user_aucs, 0.92 * width, color=BLUE, alpha=0.75)
    axes.axvline(0.5, color=GREY, lw=1, ls="--", label="Chance")
    axes.axvline(gauc, color=INK, lw=1.4, label="GAUC")
    axes.set(xlim=(0, 1), xlabel="A user's AUC")
    _counts(axes, "Users")


@chart
def session_lengths(axes: Axes, sessions: dict[int, int]) -> None:
    axes.bar(list(sessions), list(sessions.values()), 0.92, color=BLUE, alpha=0.75)
    axes.xaxis.set_major_locator(MaxNLocator(11, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.xaxis.set_major_formatter(lambda n, _: f"{n:.0f}{'+' if n == LONGEST_SESSION else ''}")
    axes.set(xlim=(0.4, max(*sessions, 5) + 0.6), xlabel="Events in a session")
    _counts(axes, "Sessions")


@chart
def event_gaps(axes: Axes, gaps: dict[int, int], session_gap: timedelta) -> None:
    """Bin `b` holds the gaps whose `log2(1 + seconds)` lies in [b, b + 1)."""
    seconds = session_gap.total_seconds()
    threshold = math.log2(1 + seconds)
    axes.bar(np.array(list(gaps)) + 0.5, list(gaps.values()), 0.92, color=BLUE, alpha=0.75)
    axes.axvline(threshold, color=RED, lw=1.4, label=f"Session threshold, {duration(seconds)}")
    axes.set_xticks(np.log2(1 + np.array(_GAP_TICKS)), map(duration, _GAP_TICKS))
    axes.set(xlim=(-0.3, max(max(gaps) + 1, threshold) + 0.3), xlabel="Gap (log scale)")
    _counts(axes, "Gaps")


def _counts(axes: Axes, name: str) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_ylabel(name)


@chart
def trend(axes: Axes, runs: list[Outcome], zone: str) -> None:
    for status, colour, marker in _RUN_STYLES:
        points = [
            (place, run.test.gauc, Z_95 * (run.test.gauc_error or 0))
            for place, run in enumerate(runs)
            if run.status == status and run.test and run.test.gauc is not None
        ]
        if points:
            x, y, error = zip(*points, strict=True)
            axes.errorbar(x, y, error, fmt=marker, ms=6, lw=1, color=colour, label=status.title())
    places = range(len(runs) - 1, -1, -math.ceil(len(runs) / 5))
    pattern = "%H:%M" if runs[-1].finished - runs[0].finished < 86_400_000 else "%b %d"
    axes.set_xticks(places, [moment(runs[place].finished, zone, pattern) for place in places])
    axes.set(xlim=(-0.5, len(runs) - 0.5), xlabel="Run")
