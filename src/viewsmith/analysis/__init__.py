"""Statistics that all experiments use.

The statistics work on *unit scores*: arrays of shape seeds × sampling units, whose entries are the fraction
of a unit's images that a trial predicted correctly, or the unit's contribution to a label-free score.
`viewsmith.core.sampling_units` defines the units. Gains are in percentage points.
"""
