"""Finds the columns that tell a model what no request can know."""
