"""A run's outcome, and its page."""
