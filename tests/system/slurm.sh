#!/usr/bin/env bash
# moesim sweep --slurm against real daemons: one node on loopback, with its own key and state.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
PATH=$PATH:/usr/sbin
need slurmctld slurmd sbatch munged mungekey ss
# The daemons listen on the address of the host's name.
host=$(hostname -s)
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}') || true
[[ $address == 127.* ]] || skip "needs a host name that resolves to loopback"

port=$((20000 + RANDOM % 10000))
while [[ -n $(ss -Hltn "sport = $port or sport = $((port + 1))") ]]; do port=$((port + 2)); done
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}"
export SLURM_CONF=$scratch/slurm.conf
chmod 755 "$scratch"
mkdir state spool
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$host($address)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
PlugStackConfig=$scratch/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MaxArraySize=3
NodeName=node NodeHostname=$host NodeAddr=$address CPUs=3
PartitionName=cpu Nodes=node Default=YES
END

mungekey --create --keyfile munge.key
munged --foreground --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
  --pid-file "$scratch/munge.pid" --seed-file "$scratch/munge.seed" &>munged.log &
started+=($!)
eventually test -S munge.socket
slurmctld -D &>slurmctld.log &
started=($! "${started[@]}")
slurmd -D -N node &>slurmd.log &
started=($! "${started[@]}")
idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }
eventually idle
[[ $(ss -Hltn "( sport = $port or sport = $((port + 1)) ) and src 127.0.0.0/8" | wc -l) == 2 ]] ||
  fail "the daemons do not listen on loopback alone"

# Seven points that run and one that is refused, under names that a shell or Slurm might read.
cp "$root/scenarios/quickstart.json" .
sweep=("$moesim" sweep quickstart.json --set workload.requests=50 --set "name=\$(touch hit)'"
  --vary "workload.rate_per_s=1,2,3,-4,5,6,7,8")
out="it's \$(touch hit) 100%j"
exits 0 "${sweep[@]}" --out here
exits 0 "${sweep[@]}" --out "$out" --slurm
has out.txt "Slurm job 1 runs 7 points in 3 tasks"
cmp here/sweep.csv "$out/sweep.csv"
diff -r here/points "$out/points"
[[ ! -e hit ]] || fail "a name ran as a command"
logs=("$out"/slurm/*.log)
((${#logs[@]} == 3)) || fail "the logs are not in the sweep's folder"

exits 0 "${sweep[@]}" --out "$out" --slurm
! grep -q "Slurm job" out.txt || fail "a finished sweep was submitted again"

exits 1 "${sweep[@]}" --out held --slurm --sbatch=--partition=none
has out.txt "sbatch failed"

# A wait that is stopped leaves the job. The next command joins it, and runs what it lost.
"${sweep[@]}" --out held --slurm --sbatch=--hold --max-tasks 2 &>first.txt &
eventually grep "in 2 tasks" first.txt
kill $!
exits 1 wait $!
has first.txt "INCOMPLETE: 7 of 8"
job=$(squeue --noheader --format=%F)
"${sweep[@]}" --out held --slurm &>second.txt &
eventually grep "Waiting for Slurm job $job" second.txt
scancel "${job}_1"
scontrol release "${job}_0"
exits 0 wait $!
has second.txt "runs 3 points" # task 1 had the 2nd, 4th and 6th
cmp here/sweep.csv held/sweep.csv
