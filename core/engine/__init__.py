"""The wiring: the one floor that knows every part, and runs turns with them."""
