"""SparseWave's version, for every way of building it."""

VERSION = "0.1.0"
