"""The Audition screen."""
