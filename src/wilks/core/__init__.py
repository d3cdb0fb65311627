"""Objectives, derivatives and solvers. This layer sees only arrays."""
