"""The TFX components. Each only wires work in."""
