"""Debian's own programs, and an oracle for their calls: see docs/testing.md."""
