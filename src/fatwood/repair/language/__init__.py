"""These rules raise the C++ standard, and repair code that a newer standard or compiler treats differently."""
