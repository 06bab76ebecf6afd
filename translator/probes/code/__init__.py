"""What the families that probe code have in common."""
