"""A node container's health check: exit with 0 if its metrics server answers."""

import http.client
import ssl
import sys

trust = ssl.create_default_context(cafile="/run/airloom/private/credentials/certificate.pem")
trust.check_hostname = False  # the certificate names no address
node = http.client.HTTPSConnection("127.0.0.1", 9100, timeout=5, context=trust)
node.request("GET", "/healthz")
sys.exit(node.getresponse().status != 200)
