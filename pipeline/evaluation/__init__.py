"""Metrics, baselines, and the rules of both gates."""
