"""Reading cluster, workload and settings files into the model."""
