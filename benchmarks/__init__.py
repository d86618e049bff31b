"""Measurements of speed, memory and statistical behavior. docs/measurements.md has their results."""
