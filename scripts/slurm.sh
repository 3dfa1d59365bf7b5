#!/usr/bin/env bash
# Runs a command beside a one-node Slurm, then stops it. For trying Slurm sweeps, on Linux.
# Both get a network of their own with only loopback: no one can reach the cluster, and downloads fail.
#
#   sudo apt-get install --no-install-recommends slurm-wlm munge iproute2
#   scripts/slurm.sh regbench train -m seed=0,1,2 hydra/launcher=submitit_slurm
#   scripts/slurm.sh bash
#
# Jobs in the partition `urgent` pre-empt those in the default one, `main`, which are then queued again.
set -euo pipefail
PATH=$PATH:/usr/sbin
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
for program in munged slurmctld slurmd ip; do
    command -v $program >/dev/null || { echo "$program is missing. Install slurm-wlm, munge and iproute2." >&2; exit 2; }
done

if [ -z "${REGBENCH_OWN_NETWORK:-}" ]; then
    [ "$(id -u)" = 0 ] || { echo "Slurm needs root to start jobs: sudo env PATH=\"\$PATH\" $0 $*" >&2; exit 2; }
    REGBENCH_OWN_NETWORK=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no name on a host whose only address is 127.0.0.1

home=$(mktemp -d)
daemons=()
stop() {
    timeout 5 scancel --me 2>/dev/null || true
    for _ in $(seq 20); do [ -n "$(timeout 5 squeue --noheader 2>/dev/null)" ] && sleep 1 || break; done
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT

export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=regbench
SlurmctldHost=$(hostname -s)(127.0.0.1)
MessageTimeout=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(getconf _NPROCESSORS_ONLN)
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF

chmod 755 "$home"
mkdir "$home/state" "$home/spool"
mungekey --create --keyfile="$home/munge.key"
munged --foreground --force --socket="$home/munge.socket" --key-file="$home/munge.key" \
    --pid-file="$home/munged.pid" --seed-file="$home/munged.seed" 2>"$home/munged.log" &
daemons+=($!)
for _ in $(seq 50); do [ -S "$home/munge.socket" ] || sleep 0.1; done
for daemon in slurmctld slurmd; do
    $daemon -D >"$home/$daemon.log" 2>&1 &
    daemons+=($!)
done
for _ in $(seq 20); do
    if [ "$(timeout 2 sinfo --noheader --partition=main --format=%t 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.5
done
echo "Slurm did not start:" >&2
tail "$home"/*.log >&2
exit 1
