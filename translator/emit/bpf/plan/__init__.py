"""Decides how handlers lay out, share and lock their data, before any C is written."""
