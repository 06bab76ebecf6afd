"""Probes on programs and processes."""
