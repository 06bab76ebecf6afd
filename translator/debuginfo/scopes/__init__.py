"""What a handler can read at a site."""
