"""The engines of a kernel module. runtime/module/ has the families that they arm."""
