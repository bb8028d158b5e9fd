"""Whole jobs: from a user's arrays to the answer, set-up included, beside a peer."""
