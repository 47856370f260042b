"""The router that vendors call. It owns access, limits and metrics, and holds no model."""
