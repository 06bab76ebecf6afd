"""The one reader of ELF files, for every stage: programs, kernels, modules and objects."""
