"""Lists the images of a directory with their labels, splits and groups, without decoding any of them."""
