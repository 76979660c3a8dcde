package main

const usage = `Usage: gompirun [options] program [arguments] [: -n N program [arguments]]...
Runs the ranks of one job: here, on the hosts given, or on a scheduler's.
  -n, -np N              the number of ranks (default: all slots); -N per host
  -H, --host a:4,b:2     hosts and their slots; or -f, --hostfile FILE
  --map-by slot|node|seq fill each host (default), deal out, or follow the list
  -x NAME[=VALUE]        give all ranks a variable; or -genv NAME VALUE
  -wdir DIR              where ranks start (default: this directory)
  --stage                copy gompirun and the program to hosts that lack them
  --rsh COMMAND          reach hosts with this in place of ssh or the scheduler
  --bind-to core|none    confine each rank to its share of cores (default none)
  --mps                  let ranks share a GPU through a private MPS daemon
  --tag-output           start each line of output with its rank, as "[2] "
  --output-filename DIR  also keep output in DIR/rank.N/stdout and stderr
  --keep-going           let the other ranks go on when one fails
  --timeout 10m          then show where the ranks are (as on SIGUSR1), and end
  --grace 30s            how long ranks have between SIGTERM and SIGKILL
  --metrics-addr PORT    serve Prometheus metrics on loopback, or at HOST:PORT
  --trace FILE           write a trace of all calls, for Perfetto or Chrome
  --summary              print the time by call, and who kept others waiting
  --dry-run              print where ranks would run, and start nothing
  --info, --version      describe this machine's devices; print the version
Example: gompirun -H a:4,b:4 --stage -n 1 ./server : -n 7 ./worker --fast
`
