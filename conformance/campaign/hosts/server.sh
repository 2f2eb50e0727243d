# What the hosts of every server share. $ADDRESS is the one that clients know, on the primary.
cd /data

unprivileged() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# Setting the link's own address again makes the kernel announce the move.
take_address() {
  ip address add "$ADDRESS/32" dev eth0
  ip link set eth0 address "$(cat /sys/class/net/eth0/address)"
}

drop_address() { ip address delete "$ADDRESS/32" dev eth0; }

# Kills the server and its children at one stroke.
crash() {
  server=$(head -n 1 "$PID_FILE")
  kill -s STOP "$server"
  processes="$server $(ps -o pid= --ppid "$server" || true)"
  # A child may have ended by itself meanwhile.
  kill -s KILL $processes 2>/dev/null || true
  for process in $processes; do
    while grep -qs '^State:.[^Z]' "/proc/$process"/task/*/status; do sleep 0.05; done
  done
  rm "$PID_FILE"
}
