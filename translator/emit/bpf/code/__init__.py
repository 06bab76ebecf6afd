"""Writes the C of BPF handlers."""
