"""`fatwood doctor` checks torch, shows which toolchain a build would use and why, and tests it with a tiny build."""
