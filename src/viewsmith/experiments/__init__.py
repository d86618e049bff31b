"""The experiments that a config can name in `studies`, and what they share."""
