"""Which of the nodes that fit is best. The lowest cost wins."""
