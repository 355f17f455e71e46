"""Classifiers on a frozen encoder's features."""
