"""The asks that wait, and which of them are worth another try."""
