"""Reading results: what tells runs apart, which of them a query means, and which cell did best."""
