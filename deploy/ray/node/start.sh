# Start Ray on this machine, with a fresh certificate: `start.sh head|worker`, then any options of `ray start`.
set -euo pipefail
role=$1
shift
python=~/.airloom/venv/bin/python
read -r caller _ address _ <<<"$SSH_CONNECTION"  # who logged in, and at which address of this machine

# On Debian and Ubuntu a machine's own name resolves to 127.0.1.1, which is of no use to any other machine.
if [ "$role" = head ]; then
  [[ $address != 127.* ]] || address=$($python -c '
import socket, sys, yaml
with open(sys.argv[1]) as file, socket.socket(type=socket.SOCK_DGRAM) as route:
    route.connect(([*yaml.safe_load(file)["provider"]["worker_ips"], "localhost"][0], 22))  # sends nothing
    print(route.getsockname()[0])' ~/ray_bootstrap_config.yaml)
  # The dashboard takes Ray jobs.
  options=(--head --port=6379 --autoscaling-config ~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1)
else
  [[ $RAY_HEAD_IP != 127.* ]] || RAY_HEAD_IP=$caller
  options=(--address="$RAY_HEAD_IP:6379" --dashboard-agent-listen-port=-1)
fi

$python ~/.airloom/node/certify.py ~/.airloom/authority ~/.airloom/tls/"$address" "$address" $(hostname -I 2>/dev/null)
airloom_address=$address
. ~/.airloom/node/env.sh
ray stop --force

# Even with statistics off, Ray sends one report, unless it has no address to send it to.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
# Ray's metrics have no TLS. It goes on without a server whose port is impossible.
export RAY_enable_metrics_collection=0 AUTOSCALER_METRIC_PORT=-1 DASHBOARD_METRIC_PORT=-1
# The newer autoscaler never starts the workers of a list of machines.
export RAY_enable_autoscaler_v2=0
# `ray down` stops only the head of a list of machines. Workers end this long after they lose it.
export RAY_gcs_rpc_server_reconnect_timeout_s=15
export RAY_worker_niceness=0
export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=67108864

ray start --node-ip-address="$address" "${options[@]}" "$@"
