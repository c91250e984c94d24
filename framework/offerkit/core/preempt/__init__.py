"""Evicting executors to make room for an ask."""
