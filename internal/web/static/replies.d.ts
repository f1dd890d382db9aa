// Code generated from the Go types by `go test ./internal/web -update`. DO NOT EDIT.

/** The reply of each operation. */
interface Replies {
  AttachProcess: api.AttachReply;
  AwaitSession: api.SessionReply;
  CheckHost: api.DoctorReply;
  CompareMeasurements: api.DiffReply;
  ExportProfile: api.ExportReply;
  FindCallPath: api.PathReply;
  GetEndpointHistory: api.SeriesReply;
  GetFlameGraph: api.FlameReply;
  GetFunctionContext: api.ContextReply;
  GetFunctionLatency: api.LatencyReply;
  GetImpact: api.ImpactReply;
  GetSession: api.SessionReply;
  IndexBinary: api.IndexReply;
  Investigate: api.AskReply;
  ListEndpoints: api.EndpointsReply;
  ListServices: api.ServicesReply;
  ListSessions: api.SessionsReply;
  SearchFunctions: api.SearchReply;
  StartSession: api.StartSessionReply;
  StopSession: api.SessionReply;
  TraceFunctions: api.TraceReply;
  TraceRequestPath: api.RequestPathReply;
}

declare namespace advice {
  interface Arguments {
    service?: string;
    target?: string;
    function?: string;
    functions?: string[];
    from?: string;
    to?: string;
    path?: string;
    source?: object;
    format?: string;
    type?: string;
    focus?: string;
    duration_ns?: number;
    callees?: boolean;
    capture_args?: boolean;
  }
  type Code = "invalid" | "unauthenticated" | "denied" | "limited" | "cancelled" | "empty_store" | "unknown_service" | "unknown_process" | "unknown_function" | "unknown_session" | "failed";
  interface Failure {
    error?: string;
    code?: advice.Code;
    parts?: advice.Part[];
  }
  interface Part {
    words: string;
    step?: advice.Step;
    term?: advice.Term;
    optional?: advice.Part[];
  }
  interface Step {
    operation: string;
    arguments: advice.Arguments;
    reason: string;
  }
  type Term = "service" | "host" | "build" | "since" | "duration" | "focus" | "files" | "func" | "hz" | "source" | "db" | "no_callees" | "trace_caller" | "trace_one" | "privileges" | "process_name" | "watch";
}

declare namespace api {
  interface Affected extends api.Place {
    depth: number;
    via: string;
    possible?: boolean;
  }
  interface AskReply extends api.Period, api.Notes {
    intent: string;
    services: string[] | null;
    keywords: string[] | null;
    service_name: string;
    performance_anomalies: api.PerformanceAnomaly[] | null;
    function_anomalies: api.FunctionAnomaly[] | null;
    error_anomalies: api.ErrorAnomaly[] | null;
    anomalies_omitted?: number;
    endpoint?: api.Endpoint;
    stuck?: api.Stuck[];
    stuck_omitted?: number;
    error_origin: api.ErrorOrigin | null;
    path: api.AskStep[] | null;
    path_omitted?: number;
    bottleneck: api.Bottleneck | null;
    hops?: api.Hop[];
    lock_holder?: api.LockHolder;
    matches?: api.Place[];
    confidence: string;
    suggested_tools: string[] | null;
    recommendation: string;
  }
  interface AskStep extends api.Callee {
    service_name?: string;
    spawned?: boolean;
    ms_per_request?: number;
    added_ms?: number;
  }
  interface AttachReply extends api.Period, api.Output, api.Notes {
    service_name: string;
    pid: number;
    hosts?: string[];
    go_version?: string;
    native?: boolean;
    cpu_samples: number;
    wall_samples: number;
    lost_samples: number;
    cpu_cores: number | null;
    idle_goroutines: number | null;
    endpoints?: api.Endpoint[];
    endpoints_omitted?: number;
    stuck: api.Stuck[] | null;
    stuck_omitted?: number;
    paths: api.PathStep[] | null;
    paths_omitted?: number;
    bottleneck: api.Bottleneck | null;
    results?: api.TraceResult[];
    recommendation: string;
  }
  interface Bottleneck {
    service_name?: string;
    function_name: string;
    file_path: string;
    line_number: number;
    path_pct: number;
    cpu_pct: number | null;
    wait_reason?: string;
    call?: string;
  }
  interface Call {
    caller: string;
    callee: string;
  }
  interface Callee {
    function_name: string;
    file_path: string;
    line_number?: number;
    call_type?: string;
    evidence: string;
    inlined?: boolean;
    possible_targets?: number;
    contribution_pct: number | null;
    estimated_contribution: number | null;
    p95_contribution_pct: number | null;
    margin_pct: number | null;
    samples: number | null;
    cpu_share_pct?: number;
    cpu_pct: number | null;
    wait_reason?: string;
    total_calls?: number;
    avg_duration_ms: number | null;
  }
  interface Caller {
    function_name: string;
    file_path: string;
    line_number?: number;
    call_frequency: string | null;
    time_pct?: number;
    possible_targets?: number;
  }
  interface Check {
    name: string;
    ok: boolean;
    detail: string;
  }
  interface ContextReply extends api.Period, api.Notes {
    service_name: string;
    function: api.FunctionDetail;
    endpoints?: string[];
    endpoints_omitted?: number;
    called_by: api.Caller[] | null;
    called_by_omitted?: number;
    calls: api.Callee[] | null;
    calls_omitted?: number;
    self_pct: number | null;
    spawns: api.Callee[] | null;
    spawns_omitted?: number;
    samples: number;
    cpu_samples: number;
    cpu_pct: number | null;
    wait_reason?: string;
    performance: api.Performance;
    recommendation: string;
  }
  interface DiffReply extends api.Period, api.Output, api.Notes {
    service_name: string;
    old: api.Period;
    means: api.UnitChange[] | null;
    means_omitted?: number;
    regressions: api.Shift[] | null;
    regressions_omitted?: number;
    improvements: api.Shift[] | null;
    improvements_omitted?: number;
    added: api.Place[] | null;
    added_omitted?: number;
    removed: api.Place[] | null;
    removed_omitted?: number;
    added_edges: api.Call[] | null;
    added_edges_omitted?: number;
    removed_edges: api.Call[] | null;
    removed_edges_omitted?: number;
    recommendation: string;
  }
  interface DoctorReply extends api.Notes {
    kernel: string;
    arch: string;
    store: string;
    checks: api.Check[] | null;
  }
  interface Endpoint extends api.Performance {
    endpoint: string;
    handler: api.Place | null;
    total_calls: number | null;
    observed_calls?: number;
    in_flight_calls?: number;
    status_counts?: Record<string, number>;
    baseline_p95_ms?: number;
    current_p95_ms?: number;
  }
  interface EndpointAnomaly {
    endpoint: string;
    since: string;
    slower?: api.Regression;
    error_rate?: number;
    baseline_error_rate?: number;
  }
  interface EndpointsReply extends api.Period, api.Notes {
    service_name: string;
    measured_pct: number | null;
    endpoints: api.Endpoint[] | null;
    omitted?: number;
  }
  interface Error {
    error_type: string;
    is_sentinel: boolean;
    sentinel?: string;
    text?: string;
    text_is_example?: boolean;
  }
  interface ErrorAnomaly {
    service_name: string;
    endpoint: string;
    status_counts: Record<string, number> | null;
    error_rate: number;
    baseline_error_rate: number | null;
    panics?: number;
  }
  interface ErrorCount extends api.Error {
    count: number;
  }
  interface ErrorOrigin extends api.Place, api.Error {
    panic?: boolean;
    in_failed_requests_pct: number | null;
    in_other_requests_pct: number | null;
  }
  interface ExportReply extends api.Period, api.Output, api.Notes {
    service_name: string;
    format: string;
    type: string;
  }
  interface FlameReply extends api.Period, api.Tree, api.Notes {
    service_name: string;
    old?: api.Period;
    idle_folded?: boolean;
  }
  interface Function {
    function_id: string;
    function_name: string;
    file_path: string;
    line_number: number;
    offset: number | null;
  }
  interface FunctionAnomaly extends api.Regression {
    service_name: string;
    function_name: string;
    error_rate?: number;
    baseline_error_rate?: number;
  }
  interface FunctionDetail extends api.Function {
    package_name: string;
    is_exported: boolean;
    has_dwarf: boolean;
    instances?: string[];
    instances_omitted?: number;
  }
  interface HistogramBucket {
    from_ms: number;
    to_ms: number;
    calls: number;
  }
  interface Hop {
    caller_service: string;
    caller_function?: string;
    callee_service: string;
    callee_endpoint: string;
    avg_latency_ms: number;
    p95_latency_ms: number;
    matched_calls: number;
    contribution_pct: number;
  }
  interface ImpactReply extends api.Notes {
    service_name: string;
    build_id: string;
    changed: api.Place[] | null;
    changed_omitted?: number;
    callers: api.Affected[] | null;
    callers_omitted?: number;
    library_callers: number;
    routes: api.Route[] | null;
    routes_omitted?: number;
    tests: api.Test[] | null;
    tests_omitted?: number;
    test_pattern?: string;
    test_command?: string;
  }
  interface IndexReply extends api.Notes {
    service_name: string;
    build_id: string;
    go_version?: string;
    functions: number;
    source_dir?: string;
    unchanged: boolean;
    embedded?: number;
    switched?: boolean;
    source_stamp?: string;
  }
  interface InstanceResult extends api.Latency {
    host: string;
    pid: number;
    total_calls: number;
  }
  interface Latency {
    p50_latency_ms: number | null;
    p95_latency_ms: number | null;
    p99_latency_ms: number | null;
  }
  interface LatencyReply extends api.Period, api.Performance, api.Notes {
    service_name: string;
    function: string;
    total_calls: number | null;
    max_latency_ms: number | null;
    histogram: api.HistogramBucket[] | null;
    slow_outliers: api.Outlier[] | null;
  }
  interface LockHolder extends api.Place {
    bottleneck: api.Bottleneck | null;
  }
  interface Neighbours {
    from: api.Surroundings;
    to: api.Surroundings;
  }
  interface Notes {
    warnings?: string[];
    failed?: boolean;
    next_steps?: advice.Step[];
    advice?: advice.Part[][];
  }
  interface Outlier {
    duration_ms: number;
    timestamp: string;
    host?: string;
    goroutine?: number;
    thread?: number;
    stack: api.StackFrame[] | null;
    calls?: api.OutlierCall[];
    error?: api.Error;
    args?: api.Value[];
    results?: api.Value[];
  }
  interface OutlierCall {
    function_name: string;
    inlined?: boolean;
    total_calls: number;
    duration_ms: number;
  }
  interface Output {
    content?: string;
    files?: Record<string, string>;
    file?: string;
  }
  interface Path {
    observed: boolean;
    steps: api.Step[] | null;
  }
  interface PathReply extends api.Period, api.Notes {
    service_name: string;
    paths: api.Path[] | null;
    neighbours?: api.Neighbours;
  }
  interface PathStep extends api.Callee {
    via?: string[];
    spawned?: boolean;
    goroutines?: number;
    performance?: api.Performance;
    calls?: api.PathStep[];
  }
  interface Performance extends api.Latency {
    calls_per_minute: number | null;
    calls_per_minute_margin?: number;
    error_rate: number | null;
  }
  interface PerformanceAnomaly extends api.Regression {
    service_name: string;
    endpoint: string;
  }
  interface Period {
    build_id: string;
    from?: string;
    to?: string;
  }
  interface Place {
    function_name: string;
    file_path: string;
    line_number?: number;
  }
  interface Point extends api.Period, api.Performance {
    after_gap?: boolean;
    total_calls: number | null;
    slower?: boolean;
    failing?: boolean;
  }
  interface Process {
    pid: number;
    name: string;
    executable: string;
    go_version?: string;
  }
  interface Progress {
    elapsed_ns: number;
    duration_ns: number;
    cpu_samples: number;
    goroutines: number;
    timings?: api.TraceResult[];
  }
  interface Regression {
    current_p95_ms: number;
    baseline_p95_ms: number;
    regression_pct: number;
    total_calls: number;
    baseline_calls: number;
  }
  interface RequestPathReply extends api.Period, api.Endpoint, api.Notes {
    service_name: string;
    paths: api.PathStep[] | null;
    bottleneck: api.Bottleneck | null;
    recommendation: string;
  }
  interface Route {
    endpoint: string;
    function_name: string;
  }
  interface ScorePart {
    name: string;
    value: number;
    multiplies?: boolean;
  }
  interface SearchReply extends api.Notes {
    service_name: string;
    query: string;
    results: api.SearchResult[] | null;
    omitted?: number;
  }
  interface SearchResult extends api.Function {
    score: number;
    reason: string;
    explanation?: api.ScorePart[];
  }
  interface SeriesReply extends api.Period, api.Notes {
    service_name: string;
    endpoint: string;
    points: api.Point[] | null;
    omitted?: number;
    anomalies: api.EndpointAnomaly[] | null;
  }
  interface Service {
    service_name: string;
    build_id: string;
    executable: string;
    go_version?: string;
    functions: number;
    builds: number;
    measurements: number;
    last_seen: string;
    last_measured: string | null;
    watched?: boolean;
    hosts?: string[];
    hosts_omitted?: number;
  }
  interface ServicesReply extends api.Notes {
    services: api.Service[] | null;
    processes?: api.Process[];
    processes_omitted?: number;
  }
  interface SessionInfo {
    session_id: string;
    service_name: string;
    pid: number;
    hosts?: string[];
    function: string;
    offset: number | null;
    status: string;
    started_at: string;
    expires_at: string;
  }
  interface SessionReply extends api.Period, api.TraceResult, api.Notes {
    service_name: string;
  }
  interface SessionsReply extends api.Notes {
    sessions: api.SessionInfo[] | null;
    omitted?: number;
  }
  interface Shift extends api.Place {
    per: string;
    old_ms: number;
    new_ms: number;
    added_ms: number;
    margin_ms: number | null;
    inherited?: boolean;
    call?: string;
    old_at_most?: boolean;
    new_at_most?: boolean;
  }
  interface StackFrame {
    function_name: string;
    file_path: string;
    line_number: number;
  }
  interface StartSessionReply extends api.SessionInfo, api.Notes {
  }
  interface Statistics extends api.Performance {
    total_calls: number;
    unfinished_calls: number;
    in_flight_calls: number;
    timed_calls: number;
    matching_calls: number;
    untimed_calls?: number;
    error_calls: number | null;
    lost_events: number;
    max_latency_ms: number | null;
    measured_ms: number;
    probe_cost_ms: number;
  }
  interface Step extends api.Place {
    kind?: string;
    call_line?: number;
    possible_targets?: number;
    evidence?: string;
    contribution_pct?: number;
  }
  interface Stuck {
    service_name?: string;
    function_name: string;
    file_path: string;
    line_number: number;
    under: string;
    wait_reason: string;
    goroutines: number;
    waited_ms: number;
  }
  interface Surroundings {
    function_name: string;
    called_by: api.Place[] | null;
    called_by_omitted?: number;
    calls: api.Place[] | null;
    calls_omitted?: number;
  }
  interface Test extends api.Place {
    package_name: string;
  }
  interface TraceReply extends api.Period, api.Notes {
    service_name: string;
    pid: number;
    hosts?: string[];
    results: api.TraceResult[] | null;
  }
  interface TraceResult {
    session_id: string;
    function: string;
    status: string;
    stop_reason?: string;
    statistics: api.Statistics;
    histogram: api.HistogramBucket[] | null;
    calls: api.Callee[] | null;
    calls_omitted?: number;
    self_pct: number | null;
    errors?: api.ErrorCount[];
    errors_omitted?: number;
    slow_outliers: api.Outlier[] | null;
    instances?: api.InstanceResult[];
    instances_omitted?: number;
  }
  interface Tree {
    kind: string;
    symbols: api.TreeSymbol[] | null;
    boxes: api.TreeBox[] | null;
    earlier?: boolean;
  }
  interface TreeBox {
    id: string;
    depth: number;
    symbol: number;
    ns: number;
    waiting_ns: number;
    samples: number;
    old_ns?: number;
  }
  interface TreeSymbol {
    kind: string;
    name: string;
    label: string;
    file_path?: string;
    line_number?: number;
    own?: boolean;
  }
  interface UnitChange {
    per: string;
    old_mean_ms: number;
    new_mean_ms: number;
  }
  interface Value {
    name: string;
    type: string;
    value?: string;
    unavailable?: string;
    redacted?: boolean;
  }
}
