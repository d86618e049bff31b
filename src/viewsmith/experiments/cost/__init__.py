"""Estimates of the time and disk space of a study, from timings on this machine."""
