"""The built-in targets, and fetching their packages from Debian's archive."""
