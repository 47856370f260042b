"""What the router and the scorers agree on, beyond the gRPC messages."""

SECRET_VARIABLE = "SUREMARK_SCORER_SECRET"  # Serve listens on every interface, so a scorer answers only to this secret
SECRET_HEADER = "suremark-secret"
LANE_HEADER = "suremark-lane"
EXPRESS, BULK = "express", "bulk"
