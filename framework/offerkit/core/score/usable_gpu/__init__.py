"""The `usable-gpu` policy."""
