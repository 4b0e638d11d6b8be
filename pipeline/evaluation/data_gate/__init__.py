"""Whether the data may be trained on."""
