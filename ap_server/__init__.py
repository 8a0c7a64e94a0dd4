"""The access point: it grants the radio, learns from what arrives, and keeps the records."""
