"""Probes on the functions and statements of the kernel and its modules."""
