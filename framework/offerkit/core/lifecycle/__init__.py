"""The lives of runs, executors and their attempts."""
