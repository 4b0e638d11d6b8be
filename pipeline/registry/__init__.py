"""Versions, their records, and the lineage of runs."""
