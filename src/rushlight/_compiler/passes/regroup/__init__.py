"""Passes that do less work by regrouping sums and products, as exact arithmetic would allow."""
