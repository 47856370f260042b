"""The networks. Nothing here imports Ray, boto3 or pydantic, so it runs on a bare PyTorch image."""
