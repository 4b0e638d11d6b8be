"""From shards of raw blocks to batches, a window at a time."""
