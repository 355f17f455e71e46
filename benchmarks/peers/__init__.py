"""What other libraries do for each feature. Each module imports only what its own work needs."""
