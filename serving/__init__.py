"""Serves and queries an exported ranker. The model's signatures are its whole contract."""
