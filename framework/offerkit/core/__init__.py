"""Decisions, without I/O or a clock. docs/architecture.md maps the modules."""
