"""The core and the fake cluster in virtual time."""
