"""The tables and expressions that unwind a stack."""
