"""Turns a dataset's source into one prepared HDF5 file, and reads that file.

`prepare.prepare_dataset` runs the steps in order: `discovery` lists the images, `readers` decodes them,
`splitting` assigns them to splits with the help of `duplicates`, and `prepared` writes the file.
"""
