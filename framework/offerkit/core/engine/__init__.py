"""The wiring of the packages below, and the order in which a step calls them."""
