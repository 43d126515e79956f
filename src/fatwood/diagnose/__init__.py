"""One catalogue of faults, and the reading of logs against it. Importing the package loads neither."""
