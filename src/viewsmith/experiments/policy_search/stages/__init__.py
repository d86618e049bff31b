"""The stages of the policy search, one per module."""
