"""When room is held for an ask, and for how long."""
