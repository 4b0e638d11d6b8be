"""Turns files, as people save them, into typed frames."""
