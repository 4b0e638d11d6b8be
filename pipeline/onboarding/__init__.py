"""Writes a first config, from a log's own columns or from a preset."""
