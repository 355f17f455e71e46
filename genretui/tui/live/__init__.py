"""The Live screen: the queue, the grid filling in, curves, telemetry and the log."""
