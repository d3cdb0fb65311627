"""Timings and long simulations. Each runnable module rewrites its own table in docs/."""
