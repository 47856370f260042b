"""Turn a deferral policy into a threshold on confidence."""
