"""Devices that nodes list one by one: which there are, what is left of them, and the search."""
