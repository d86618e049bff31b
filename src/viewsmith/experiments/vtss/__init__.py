"""The study of transformation prediction, after Pal, Nallamothe and Savvides."""
