"""What a network gives to Prometheus."""
