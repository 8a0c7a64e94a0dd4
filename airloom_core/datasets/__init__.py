"""Data sets: reading, downloading and dealing them out to devices."""
