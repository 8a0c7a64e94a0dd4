"""The UAV relay: a server to devices and a client of the access point."""
