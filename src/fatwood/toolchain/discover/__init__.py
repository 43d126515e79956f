"""Lists the machine's compilers, toolkits and Pythons, and probes each."""
