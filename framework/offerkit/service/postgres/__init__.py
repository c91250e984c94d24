"""The state on PostgreSQL. Only `address` can be imported without the extra `postgres`."""
