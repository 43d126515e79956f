"""Writes the command lines for gcc, clang, MSVC and nvcc, and reads what those compilers report."""
