"""The core as a daemon: a loop, durable state, a REST API and metrics."""
