"""What shows that a device computes rightly: probes of its instructions, and the gates."""
