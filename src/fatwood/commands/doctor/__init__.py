"""`fatwood doctor`: what is here, what a build would use and why not the rest, proved by a tiny build."""
