"""Accuracy gates, inputs, the vendor's routes and timing. Nothing here is public."""
