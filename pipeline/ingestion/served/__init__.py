"""The service's log, as one more part of the data."""
