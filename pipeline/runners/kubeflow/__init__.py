"""Kubeflow schedules one task for each component, and TFX runs the component in it."""
