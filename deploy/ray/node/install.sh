# Install Airloom in ~/.airloom/venv, and put it on the path of the shells that Ray opens.
set -euo pipefail
cd ~/.airloom

[ -x venv/bin/python ] || python3 -m venv venv
wheel=$(ls -t dist/airloom-*.whl | sed -n 1p)
install="venv/bin/python -m pip install --quiet --disable-pip-version-check"
$install --force-reinstall --no-deps "$wheel"  # new code may carry the old version number
$install --constraint dist/constraints.txt "$wheel"

line='[ ! -f ~/.airloom/node/env.sh ] || . ~/.airloom/node/env.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
