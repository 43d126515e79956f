"""These rules repair code that was written on Linux and is built with MSVC."""
