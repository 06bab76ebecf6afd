"""The engines that attach BPF programs. runtime/loader/ has the families that they arm."""
