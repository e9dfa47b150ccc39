"""The files that a source gives, from this repository or from outside it."""
