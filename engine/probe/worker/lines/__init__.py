"""Finds which lines of the user's code a call spends its time on. It runs after all timing."""
