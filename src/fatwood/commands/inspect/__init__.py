"""`fatwood inspect` finds out why a built module won't import or run, without loading it."""
