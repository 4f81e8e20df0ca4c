"""Views, plans, the compiler and the devices that run plans."""
