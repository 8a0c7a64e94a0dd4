"""The radio: fading, noise, airtime and delay, as plain functions and the medium that applies them."""
