"""The files behind the catalogue: crop images, release files and scratch folders."""
