"""What the tests share. docs/internals/testing.md describes it."""
