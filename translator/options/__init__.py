"""What a user can ask for: frozen records, and the table that fills them from a command line."""
