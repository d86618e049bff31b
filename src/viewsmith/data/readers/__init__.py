"""Downloads and decodes the images of a source."""
