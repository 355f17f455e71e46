"""From a preset to finished runs: planning, the queue, workers, and what they report."""
