"""Functions, types and values, whichever format described them."""
