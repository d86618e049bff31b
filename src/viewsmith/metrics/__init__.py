"""The metrics that score a trained network, one per module. Their interface is in `viewsmith.core.metric`."""
