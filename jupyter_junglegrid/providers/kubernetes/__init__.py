"""Pods on any Kubernetes cluster that has AMD GPUs."""
