"""Kubernetes node capacity as offers, and launches as pods and bindings."""
