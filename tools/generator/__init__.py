"""Generates small programs from seeds, builds each with fatwood and with torch's builder, and compares the results."""
