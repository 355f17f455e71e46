"""From clips to features, from features to trained heads, and from heads to scores."""
