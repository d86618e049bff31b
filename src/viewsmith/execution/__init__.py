"""Runs trials: the journal, checkpoints, worker processes, devices and CUDA streams."""
