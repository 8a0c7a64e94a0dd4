# The environment of Ray's processes, and of every command that talks to them.
export PATH=~/.airloom/venv/bin:$PATH
export RAY_AUTH_MODE=token
export RAY_USE_TLS=1
export RAY_TLS_CA_CERT=~/.airloom/authority/certificate.pem
export RAY_TLS_SERVER_CERT=~/.airloom/tls/certificate.pem
export RAY_TLS_SERVER_KEY=~/.airloom/tls/key.pem
