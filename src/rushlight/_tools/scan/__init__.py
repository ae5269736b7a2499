"""`rushlight scan`: whether a project will run, from its source alone."""
