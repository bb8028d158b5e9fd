"""The tuner: measures a planner's candidates on a GPU, and remembers the fastest."""
