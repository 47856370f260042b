"""A private Ray on this machine, for `suremark serve` without a cluster."""
