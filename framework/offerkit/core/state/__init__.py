"""What the scheduler knows: nodes, asks, queues and held room. Nothing here decides."""
