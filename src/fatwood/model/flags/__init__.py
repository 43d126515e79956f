"""Reading compiler flags: shell text into words, words into options, and CUDA architectures."""
