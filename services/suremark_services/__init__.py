"""The router, the scorers on Ray Serve, and their metrics."""
