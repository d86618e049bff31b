"""The tables and verdicts of the policy search, computed from the results that its stages store."""
