"""What stapy knows about each processor, apart from its machine code."""
