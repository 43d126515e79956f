"""`fatwood patch` turns the repairs that builds have made into a diff for the project itself."""
