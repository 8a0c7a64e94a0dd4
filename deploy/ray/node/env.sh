# The environment of Ray's processes, and of every command that talks to them.
# Machines may share their home folder, so each has its certificate under its own address.
for airloom_address in ${airloom_address:-} $(echo "${SSH_CONNECTION:-}" | cut -d' ' -f3) $(hostname -I 2>/dev/null); do
  if [ -d ~/.airloom/tls/"$airloom_address" ]; then
    export PATH=~/.airloom/venv/bin:$PATH
    export RAY_AUTH_MODE=token
    export RAY_USE_TLS=1
    export RAY_TLS_CA_CERT=~/.airloom/authority/certificate.pem
    export RAY_TLS_SERVER_CERT=~/.airloom/tls/$airloom_address/certificate.pem
    export RAY_TLS_SERVER_KEY=~/.airloom/tls/$airloom_address/key.pem
    break
  fi
done
unset airloom_address
