"""The native part of a script for BPF, which loads the object."""
