"""Analysis of machine code: calls, returns, stubs and what cannot be probed."""
