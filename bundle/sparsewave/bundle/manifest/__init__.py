"""HSACO bundles: a folder of code objects, and the manifest from which lrrt launches them."""
