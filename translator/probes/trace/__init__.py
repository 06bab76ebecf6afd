"""Tracepoints and system calls."""
