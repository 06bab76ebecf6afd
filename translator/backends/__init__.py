"""One backend for each runtime. Only this package knows them by their names."""
