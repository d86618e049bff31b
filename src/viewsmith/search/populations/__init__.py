"""Population-based minimizers on real vectors, for policy searches and for a classifier's last layer.

Each optimizer holds its current population in `members`. The caller computes the members' losses and passes
them to `run_generation`, which replaces `members` with the next generation.
"""
