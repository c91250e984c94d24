mesos:
  user: nobody # It must exist on every agent.
