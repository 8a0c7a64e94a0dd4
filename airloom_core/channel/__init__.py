"""The physics of the radio: fading, noise, airtime and delay."""
