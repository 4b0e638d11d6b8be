"""The history store: each user's newest events and features."""
