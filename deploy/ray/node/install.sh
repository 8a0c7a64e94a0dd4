# Install Airloom in ~/.airloom/venv, and put it on the path of the shells that Ray opens.
set -euo pipefail
cd ~/.airloom

# Machines that share their home folder take turns, and only the first finds anything to install.
exec 9>install.lock
flock 9

wheel=$(ls -t dist/airloom-*.whl | sed -n 1p)
wanted=$(cat "$wheel" dist/constraints.txt | sha256sum)
if [ "$(cat venv/installed 2>/dev/null)" != "$wanted" ]; then
  [ -x venv/bin/python ] || python3 -m venv venv
  rm -f venv/installed
  install="venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check"
  $install --force-reinstall --no-deps "$wheel"  # new code may carry the old version number
  $install --constraint dist/constraints.txt "$wheel"
  echo "$wanted" >venv/installed
fi

line='[ ! -f ~/.airloom/node/env.sh ] || . ~/.airloom/node/env.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
