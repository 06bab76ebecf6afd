"""One engine for each mechanism that can serve a site. emit/engine.py has their interface."""
