"""Dynamic Resource Allocation: devices that drivers publish, and claims for them."""
