"""Factorisations, and what is built on them."""
