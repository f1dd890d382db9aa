## The daemon's configuration, for /etc/probe/config.yaml. Every key is optional.
## Remove one # from the lines that you want, and restart the daemon.

#serve:
#  ## The services to profile continuously.
#  watch:
#    - target: shop            # a process's name, or its executable's path
#      service: shop           # the name to store it under
#      source: /srv/src/shop   # the daemon loads no other source
#      no_uprobes: false       # true only samples
#  hz: 19                      # CPU samples a second
#  flush_interval: 1m          # what a crash of the daemon can lose
#  socket: /run/probe/probe.sock
#  otlp:                       # where to take OpenTelemetry's spans
#    http: 127.0.0.1:4318
#    grpc: 127.0.0.1:4317
#
#  ## TCP is off unless this is set. It needs a token, and TLS off loopback.
#  listen: 127.0.0.1:7070
#  tls:
#    certificate: /etc/probe/cert.pem
#    key: /etc/probe/key.pem
#  hosts: [probe.example.com]  # the names by which clients reach it
#  origins: []                 # the web pages that may call it

#access:
#  own_processes: true         # users may read and probe what is wholly theirs
#  searches_per_minute: 100    # for each user or token
#  audit_log: /var/lib/probe/audit.log
#
#  ## (umask 077; openssl rand -hex 32 >/etc/probe/assistant.token)
#  tokens:
#    - name: assistant
#      file: /etc/probe/assistant.token
#
#  ## No right implies another. In a service's name, * is any text.
#  grants:
#    - groups: [adm]
#      read: ["*"]
#    - users: [1000]
#      tokens: [assistant]
#      read: ["shop*"]
#      probe: ["shop*"]
#      report: []              # as an agent; any makes this daemon a colony

#store:
#  path: /var/lib/probe/probe.duckdb
#  clickhouse: http://127.0.0.1:8123/probe   # instead of the file, for a large colony

#probes:
#  budget_pct: 2               # of one core, for all probes on one process

#colony:
#  ## These make this host an agent.
#  url: https://colony.example.com:7070
#  token_file: /etc/probe/colony.token
#  backlog_mb: 256             # what may wait on disk while the colony is away
#  probe: ["*"]                # the watched services that the colony may probe
#  discovery:
#    function_registry:
#      retention_days: 30
