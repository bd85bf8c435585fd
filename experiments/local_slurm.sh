#!/usr/bin/env bash
# Runs a command beside a throw-away, one-node Slurm. Run it as root, with Debian's slurmctld, slurmd, slurm-client,
# munge and iproute2. All of it lives in a new network namespace, which has only loopback.
set -euo pipefail
if [ -z "${IN_OWN_NETWORK:-}" ]; then
  IN_OWN_NETWORK=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
# The resolver returns no IPv4 address on a host whose only one is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
state=$(mktemp -d)
chmod 755 "$state"
trap 'scancel --me; kill $(jobs -p); wait; rm -rf "$state"' EXIT
host=$(hostname -s)

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<EOF
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=low Nodes=ALL Default=YES PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2 PreemptMode=OFF
EOF

mungekey --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2> "$state/munge.log" &
sleep 1
slurmctld -D > "$state/slurmctld.log" 2>&1 &
slurmd -D > "$state/slurmd.log" 2>&1 &
if ! timeout 30 bash -c 'until sinfo --noheader | grep -q idle; do sleep 1; done'; then
  cat "$state"/*.log >&2
  exit 1
fi
"$@"
