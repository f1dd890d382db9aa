# Every key, away from its default.
own_packages: [example.com/shop, example.com/common]
probes:
  budget_pct: 0.5
store:
  path: data/probe.duckdb
serve:
  socket: probe.sock
  listen: 127.0.0.1:7070
  tls:
    certificate: probe.crt
    key: /etc/ssl/probe.key
  hosts: [probe.example.com]
  origins: [https://tools.example.com]
  hz: 49
  flush_interval: 30s
  watch:
    - target: shop
      service: checkout
      source: ../shop
      no_uprobes: true
    - 4242
    - cart
access:
  own_processes: false
  searches_per_minute: 200
  audit_log: /var/log/probe/audit.log
  tokens:
    - name: assistant
      sha256: 0123456789012345678901234567890123456789012345678901234567890123
    - name: ci
      file: ci.token
  grants:
    - users: [www-data, 1001]
      groups: [adm]
      tokens: [assistant]
      read: ["*"]
      probe: [check*]
colony:
  discovery:
    enabled: false
    function_registry:
      max_functions_per_service: 500000
      retention_days: 14
    search:
      default_limit: 10
      max_limit: 40
      min_score: 0.25
      strategy: vector
      vector:
        enabled: true
        endpoint: http://localhost:11434
        model: all-minilm
        dimensions: 768
        hybrid:
          keyword_weight: 0.3
          vector_weight: 0.7
      embeddings:
        batch_size: 100
        refresh_interval: 12h
    call_graph:
      enabled: false
      static_analysis: false
      dynamic_analysis: false
      contribution_window: 1d12h
    auto_context:
      enabled: false
      anomaly_window: 5m
      anomaly_threshold: 1.5
