"""Ids in the file that `dinflow score` writes."""

import csv

import polars as pl

from pipeline.runners.scoring import write_scores


def test_ids_stay_text_and_formulas_do_not_run(tmp_path):
    plain, formulas = ["007", "-1", "@ann", "a,b", "a\nb", "x=1"], ["=1+1", "@SUM(A1)", "-2+cmd|x"]
    write_scores(pl.DataFrame({"user": "u", "item": plain + formulas}), tmp_path / "scores.csv")
    with open(tmp_path / "scores.csv", newline="") as file:
        assert [row["item"] for row in csv.DictReader(file)] == plain + [f"'{f}" for f in formulas]
