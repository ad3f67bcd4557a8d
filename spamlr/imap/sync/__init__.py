"""Synchronizing one account: `scan`, `backlog`, `train` and `filtering`, in that order.

Each stage reads the stored location and state of every message, not a stream of events, so the
next run completes an interrupted one. `policy` makes the decisions, `session` runs the stages,
and `watch` repeats them.
"""
