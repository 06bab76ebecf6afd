"""The targets that users add with `stapy target add`."""
