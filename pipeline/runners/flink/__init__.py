"""A Flink cluster on this machine, for as long as one command runs."""
