"""Make the safety screen's model: the one that Suremark ships, and one that also knows a vendor's examples."""
