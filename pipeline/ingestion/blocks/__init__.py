"""Turns a partition of users into blocks."""
