"""What both ends of a gRPC link must agree on."""

SERVICE = "airloom.v1.Receiver"
SESSION_KEY = "airloom-session"
MAX_HOSTS = 1000

# Pings find a frozen or cut-off peer within 15 s. gRPC answers them by itself, however busy Python is.
OPTIONS = [
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
]
