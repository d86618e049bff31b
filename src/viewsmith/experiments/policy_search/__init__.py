"""The search for an augmentation policy, and the confirmation of its gain."""
