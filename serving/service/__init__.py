"""The HTTP service: rankings by user id, events, and the log of what was shown."""
