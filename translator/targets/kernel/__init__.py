"""A kernel's files: its build tree, images, modules and toolchain."""
