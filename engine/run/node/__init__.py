"""The machine: what it is, how it is doing, and what is wrong with it."""
