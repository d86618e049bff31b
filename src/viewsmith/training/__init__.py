"""Turns one trial into its outcome: the training loop, data loaders, schedules and evaluators."""
