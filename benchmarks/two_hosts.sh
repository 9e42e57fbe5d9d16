#!/usr/bin/env bash
# Trains and resumes across two test hosts: network namespaces joined by a virtual cable.
# The second host cannot see the run folder or the arg file. Needs root, iproute2 and `make setup`.
set -euo pipefail
bin="$(cd "$(dirname "$0")/.." && pwd)/.venv/bin"
work=$(mktemp -d)
net="handspring$$"
trap 'ip netns del "$net-1"; ip netns del "$net-2"; rm -r "$work"' EXIT

for host in 1 2; do ip netns add "$net-$host"; done
ip link add cable netns "$net-1" type veth peer name cable netns "$net-2"
for host in 1 2; do
  ip -n "$net-$host" address add "10.77.0.$host/24" dev cable
  ip -n "$net-$host" link set cable up
  ip -n "$net-$host" link set lo up
done
# MPI passes over a link that has no carrier yet.
for host in 1 2; do
  until ip -n "$net-$host" link show cable | grep -q "state UP"; do sleep 0.1; done
done

# Stands in for ssh. Each host gets its own name and shared memory, so ranks must use the cable.
mkdir "$work/private"
cat > "$work/enter" <<END
#!/usr/bin/env bash
while [[ \$1 == -* ]]; do shift; done
host=\${1##*.}; shift
hide=true; [ "\$host" = 1 ] || hide="mount -t tmpfs none $work/private"
exec ip netns exec "$net-\$host" unshare --uts --ipc bash -c \\
  "hostname host\$host && mount -t tmpfs none /dev/shm && \$hide && \$*"
END
chmod +x "$work/enter"
printf '10.77.0.1:1\n10.77.0.2:1\n' > "$work/hosts"
printf -- '--scene imitate_amp --agent_files args/agents/amp.json\n' > "$work/private/args.txt"

train() {
  timeout 300 ip netns exec "$net-1" "$bin/mpiexec" -f "$work/hosts" -iface cable -wdir "$work" \
    -launcher ssh -launcher-exec "$work/enter" -n 2 "$bin/handspring" train \
    --arg_file "$work/private/args.txt" --set WarmStartSteps=0 TestEpisodes=2 "$@"
}
train --output_path "$work/private/run" --max_iters 3
train --output_path "$work/private/run" --max_iters 6 --resume
"$bin/handspring" inspect "$work/private/run"
echo "Bytes sent by the second host: $(ip netns exec "$net-2" cat /sys/class/net/cable/statistics/tx_bytes)"
