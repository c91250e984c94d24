"""The parts of the page that `simulate --report` writes."""
