"""Decisions, without I/O or a clock. `scheduler` is the way in; see docs/architecture.md."""
