"""From files to blocks."""
