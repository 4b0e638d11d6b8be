"""Renders a report's contents as one HTML page, with no script and nothing to fetch."""

import re
from functools import partial
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.config import Config
from pipeline.evaluation.metrics import Z_95
from pipeline.evaluation.results import (
    MEAN_RATE,
    OBJECTIVE,
    OVERALL,
    PAIRED,
    UNSEEN,
    UNSEEN_OBJECTIVE,
    Evaluation,
    Slice,
)
from pipeline.ingestion.summary import Summary
from pipeline.report import charts, formats
from pipeline.report.contents import Contents
from pipeline.report.outcome import Outcome

_RUNS_IN_TREND = 30
_FEW_USERS = 10  # a GAUC of fewer says nothing, and its interval even less
_SECTIONS = {
    "comparison": "Candidate and live",
    "baselines": "Baselines",
    "objectives": "Objectives",
    "training": "Training",
    "importance": "What matters",
    "positions": "Positions",
    "scores": "Scores",
    "slices": "Slices",
    "data": "Data",
    "attention": "Attention",
    "time": "Time",
    "trend": "Earlier runs",
}


def render(contents: Contents) -> str:
    evaluation = contents.evaluation
    further, unseen_further = (
        {each.value: each for each in evaluation.slices if each.name == name}
        for name in (OBJECTIVE, UNSEEN_OBJECTIVE)
    )
    optional = {"objectives": further, "positions": contents.training.slots}
    return _page(
        **dict(contents),
        sections={name: title for name, title in _SECTIONS.items() if optional.get(name, True)},
        further=further,
        unseen_further=unseen_further,
        MEAN_RATE=MEAN_RATE,
        model=contents.training.config.model,
        live_version=evaluation.live_version,
        overall=evaluation.overall,
        # The gate compares the two models only on impressions that neither was trained on.
        unseen=next((s for s in evaluation.slices if (s.name, s.value) == UNSEEN), None),
        slices=_slices_by_name(evaluation),
        gauc_range=_gauc_range(evaluation),
    )


def render_refusal(
    config: Config,
    outcome: Outcome,
    data: Summary,
    earlier: list[Outcome],
    live_version: int | None,
) -> str:
    sections = {name: _SECTIONS[name] for name in ("data", "trend")}
    facts = {"data": data, "model": config.model, "live_version": live_version}
    return _page(config, outcome, earlier, sections=sections, **facts)


def _page(config: Config, outcome: Outcome, earlier: list[Outcome], **facts: object) -> str:
    environment = Environment(
        loader=PackageLoader("pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=formats.figure,
        change=formats.change,
        thousands=formats.count,
        share=formats.share,
        duration=formats.duration,
        moment=partial(formats.moment, zone=config.data.time_zone),
    )
    environment.globals.update(
        charts=charts, Z_95=Z_95, UNDEFINED=formats.UNDEFINED, FEW_USERS=_FEW_USERS, PAIRED=PAIRED
    )
    runs = [*earlier, outcome][-_RUNS_IN_TREND:]
    template = environment.get_template("page.html")
    return template.render(facts, config=config, outcome=outcome, earlier=earlier, runs=runs)


def _main_slices(evaluation: Evaluation) -> list[Slice]:
    return [each for each in evaluation.slices if each.name not in (OBJECTIVE, UNSEEN_OBJECTIVE)]


def _slices_by_name(evaluation: Evaluation) -> dict[str, list[Slice]]:
    """Values that start with a number are in its order, and the rest largest slice first."""

    def order(each: Slice) -> tuple[str, float, int]:
        number = re.match(r"-?[0-9]{1,18}(\.[0-9]+)?\b", each.value)
        return each.name, float(number[0]) if number else float("inf"), -each.candidate.impressions

    slices = [
        each
        for each in _main_slices(evaluation)
        if (each.name, each.value) not in (OVERALL, UNSEEN)
    ]
    return {name: list(same) for name, same in groupby(sorted(slices, key=order), lambda s: s.name)}


def _gauc_range(evaluation: Evaluation) -> tuple[float, float]:
    """One scale for all slices: it holds chance and every estimate, and clips wide intervals."""
    slices = _main_slices(evaluation)
    models = [model for each in slices for model in (each.candidate, each.live) if model]
    gaucs = [
        0.5,
        *(model.gauc for model in models if model.gauc and model.gauc_users >= _FEW_USERS),
    ]
    return max(min(gaucs) - 0.05, 0), min(max(gaucs) + 0.05, 1)
