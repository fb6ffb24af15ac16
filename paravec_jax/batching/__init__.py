"""Documents of any length, cut to fixed shapes."""
