"""Answers to "why is it waiting?" and "what if?"."""
