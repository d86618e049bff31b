"""The `viewsmith` command line: one module per command, and the modules that they share."""
