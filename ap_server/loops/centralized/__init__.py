"""The centralized loop: samples go up."""
