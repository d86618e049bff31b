"""The figures of the policy search. Every function draws on an empty Matplotlib figure."""
