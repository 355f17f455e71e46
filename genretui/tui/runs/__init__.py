"""The Runs screen, and the page of one run."""
