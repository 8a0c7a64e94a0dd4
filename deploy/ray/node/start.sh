# Start Ray on this machine, with a fresh certificate. The arguments are those of `ray start`.
set -euo pipefail
. ~/.airloom/node/env.sh

read -r _ _ address _ <<< "$SSH_CONNECTION"  # the address at which this machine was reached
ray stop --force
python -m airloom.runtimes.ray.tls ~/.airloom/authority ~/.airloom/tls "$address"

export RAY_USAGE_STATS_ENABLED=0 RAY_enable_metrics_collection=0
# No token guards the autoscaler's metrics. It goes on without them if their port is impossible.
export AUTOSCALER_METRIC_PORT=-1
# The newer autoscaler never starts the workers of a list of machines.
export RAY_enable_autoscaler_v2=0
# `ray down` stops only the head of a list of machines. Workers end this long after they lose it.
export RAY_gcs_rpc_server_reconnect_timeout_s=15
export RAY_worker_niceness=0
export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=67108864

python -m airloom.runtimes.ray.lean start --node-ip-address="$address" "$@"
