"""`fatwood patch`: the repairs that builds have made, as a diff for the project itself."""
