"""Debian's own programs, and an oracle for their calls: see docs/internals/testing.md."""
