"""What a config does online: its store, its service, and the commands on their data."""
