# What the campaign does on a worker's host. /run/campaign and /exports are shared by all of them.
umask 000
cd /run/campaign
echo +0 >/tmp/clock

# Runs a program with its wall clock shifted as /tmp/clock says. Times of files stay true.
skewed() {
  exec env LD_PRELOAD="/usr/lib/$(uname -m)-linux-gnu/faketime/libfaketimeMT.so.1" NO_FAKE_STAT=1 \
    DONT_FAKE_MONOTONIC=1 FAKETIME_TIMESTAMP_FILE=/tmp/clock FAKETIME_CACHE_DURATION=1 "$@"
}

# start NAME ARGUMENT...: the process and its children hold a lock on its log until all are dead.
start() {
  name=$1
  shift
  exec 9>>"logs/$name"
  flock 9
  skewed ./rowcall --node-name "$name" "$@" >&9 2>&9 &
  echo $! >/tmp/pid
}

signal() { kill -s "$1" "$(cat /tmp/pid)"; }

# Fails unless the worker has libfaketime, and a program started like it sees the shift.
shift_clock() {
  printf '%+dh\n' "$1" >/tmp/clock.new
  mv /tmp/clock.new /tmp/clock
  grep -q libfaketime "/proc/$(cat /tmp/pid)/maps"
  error=$(($(skewed date +%s) - $(date +%s) - $1 * 3600))
  [ "${error#-}" -lt 60 ]
}

filter() {
  nft -f - <<END
table ip fault {
  counter hits {}
  chain output { type filter hook output priority 0; $1; }
  chain input { type filter hook input priority 0; $2; }
}
END
}

cut_off() { filter 'counter name hits drop' 'drop'; }

# In both protocols a statement's text starts at the sixth byte of its packet.
COMMIT='meta l4proto tcp @ih,40,48 0x434f4d4d4954'
RESET='meta l4proto tcp reject with tcp reset'

# The server never sees the COMMIT, and keeps the transaction and its locks.
lose_commits() { filter "$COMMIT counter name hits $RESET" accept; }

# The COMMIT arrives, and its reply does not.
lose_replies() {
  filter "ct mark 1 $RESET; $COMMIT ct mark set 1 counter name hits" "ct mark 1 $RESET"
}

hits() { nft list counter ip fault hits | awk '$1 == "packets" { print $2 }'; }
unfilter() { nft delete table ip fault; }

fill_disk() { cat /dev/zero >/exports/ballast 2>/dev/null || true; }
free_disk() { rm /exports/ballast; }

# Prints the worker's resident KiB, threads, open files, sockets to the database, and tasks.
usage() {
  cd "/proc/$(cat /tmp/pid)"
  awk '$1 == "VmRSS:" || $1 == "Threads:" { print $2 }' status
  ls fd | wc -l
  ss --no-header --tcp state established state close-wait state syn-sent | wc -l
  bash -c 'exec 3<>/dev/tcp/127.0.0.1/9100; printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; cat <&3' |
    awk '$1 == "rowcall_tasks" { print $2 }'
}
