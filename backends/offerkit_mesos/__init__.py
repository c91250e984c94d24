"""A Mesos framework: offers in, tasks out."""
