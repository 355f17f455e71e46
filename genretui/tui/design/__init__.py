"""The Design screen: a preset as a form."""
