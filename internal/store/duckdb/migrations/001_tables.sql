-- Times are UTC. No table has an index: DuckDB would load and rewrite it at
-- every flush, and the writer's lock already keeps keys unique. Text that
-- every flush writes names its compression, or each checkpoint would try FSST.

CREATE TABLE probe_format (version INTEGER NOT NULL);

CREATE TABLE builds (
    build_key      INTEGER NOT NULL,
    build_id       VARCHAR NOT NULL,
    path           VARCHAR NOT NULL,
    arch           VARCHAR NOT NULL,
    go_version     VARCHAR NOT NULL,
    module         VARCHAR NOT NULL,
    main_package   VARCHAR NOT NULL,
    own_prefix     VARCHAR NOT NULL,
    has_dwarf      BOOLEAN NOT NULL,
    source_dir     VARCHAR NOT NULL,
    source_stamp   VARCHAR NOT NULL,
    generation     INTEGER NOT NULL, -- times that the build was indexed
    function_count INTEGER NOT NULL
);

CREATE TABLE service_builds (
    service_name VARCHAR   NOT NULL USING COMPRESSION dictionary,
    build_key    INTEGER   NOT NULL,
    first_seen   TIMESTAMP NOT NULL,
    last_seen    TIMESTAMP NOT NULL,
    sequence     BIGINT    NOT NULL, -- order of storing, for equal times
    executable   VARCHAR   NOT NULL USING COMPRESSION dictionary -- where this service has the build
);

CREATE TABLE service_owners (
    service_name VARCHAR NOT NULL USING COMPRESSION dictionary,
    uid          BIGINT  NOT NULL
);

CREATE TABLE build_functions (
    build_key     INTEGER   NOT NULL,
    function_key  INTEGER   NOT NULL, -- position in the build's index
    function_name VARCHAR   NOT NULL,
    package_name  VARCHAR   NOT NULL,
    file_path     VARCHAR   NOT NULL,
    line_number   BIGINT    NOT NULL,
    end_line      BIGINT    NOT NULL,
    entry_offset  UBIGINT   NOT NULL,
    flags         USMALLINT NOT NULL  -- static.Flags
);

CREATE TABLE build_edges (
    build_key   INTEGER  NOT NULL,
    caller_key  INTEGER  NOT NULL,
    callee_key  INTEGER  NOT NULL,
    kind        UTINYINT NOT NULL, -- static.EdgeKind
    origin      UTINYINT NOT NULL, -- static.Origin
    line_number INTEGER  NOT NULL,
    targets     USMALLINT NOT NULL
);

CREATE TABLE build_texts (
    build_key    INTEGER NOT NULL,
    function_key INTEGER NOT NULL,
    doc          VARCHAR NOT NULL USING COMPRESSION uncompressed,
    signature    VARCHAR NOT NULL USING COMPRESSION uncompressed,
    literals     VARCHAR NOT NULL USING COMPRESSION uncompressed -- a JSON list
);

CREATE TABLE build_routes (
    build_key   INTEGER NOT NULL,
    method      VARCHAR NOT NULL,
    pattern     VARCHAR NOT NULL,
    handler_key INTEGER NOT NULL,
    framework   VARCHAR NOT NULL
);

CREATE TABLE build_tests (
    build_key    INTEGER  NOT NULL,
    package_name VARCHAR  NOT NULL,
    test_name    VARCHAR  NOT NULL,
    file_path    VARCHAR  NOT NULL,
    line_number  BIGINT   NOT NULL,
    callee_keys  BIGINT[] NOT NULL
);

-- The search index, in parts. It can be made again from the tables above.
CREATE TABLE build_search (
    build_key INTEGER NOT NULL,
    content   BLOB    NOT NULL USING COMPRESSION uncompressed
);

-- A vector belongs to a text, so builds share those of unchanged functions.
CREATE TABLE build_documents (
    build_key    INTEGER NOT NULL,
    function_key INTEGER NOT NULL,
    text_hash    BIGINT  NOT NULL
);

CREATE TABLE embeddings (
    model     VARCHAR NOT NULL USING COMPRESSION dictionary,
    text_hash BIGINT  NOT NULL,
    vector    FLOAT[] NOT NULL
);

-- The functions with most working time, for search to lift without reading samples.
CREATE TABLE busy_functions (
    measurement_id BIGINT  NOT NULL,
    function_name  VARCHAR NOT NULL USING COMPRESSION dictionary,
    share          DOUBLE  NOT NULL
);

CREATE TABLE measurements (
    measurement_id BIGINT    NOT NULL,
    service_name   VARCHAR   NOT NULL USING COMPRESSION dictionary,
    host           VARCHAR   NOT NULL USING COMPRESSION dictionary,
    build_key      INTEGER   NOT NULL,
    kind           VARCHAR   NOT NULL USING COMPRESSION dictionary,
    pid            BIGINT    NOT NULL,
    from_time      TIMESTAMP NOT NULL,
    to_time        TIMESTAMP NOT NULL,
    cpu_hz         BIGINT    NOT NULL,
    wall_hz        BIGINT    NOT NULL,
    samples_taken  BIGINT    NOT NULL,
    samples_lost   BIGINT    NOT NULL,
    measurement_key VARCHAR  NOT NULL USING COMPRESSION uncompressed,
    last_sequence  BIGINT    NOT NULL -- of the flushes that are stored
);

CREATE TABLE flushes (
    flush_id       BIGINT    NOT NULL,
    measurement_id BIGINT    NOT NULL,
    from_time      TIMESTAMP NOT NULL,
    to_time        TIMESTAMP NOT NULL,
    measured_ns    BIGINT    NOT NULL,
    sample_rows    BIGINT    NOT NULL -- lets Retain size its steps
);

-- The ids of frames and stacks are hashes of their content and their build.
CREATE TABLE frames (
    build_key     INTEGER NOT NULL,
    frame_id      BIGINT  NOT NULL,
    function_name VARCHAR NOT NULL,
    file_path     VARCHAR NOT NULL,
    line_number   BIGINT  NOT NULL,
    start_line    BIGINT  NOT NULL,
    is_inlined    BOOLEAN NOT NULL,
    address       UBIGINT NOT NULL,
    module        VARCHAR NOT NULL USING COMPRESSION dictionary, -- empty for the executable
    module_id     VARCHAR NOT NULL USING COMPRESSION dictionary
);

CREATE TABLE stacks (
    build_key INTEGER  NOT NULL,
    stack_id  BIGINT   NOT NULL,
    frame_ids BIGINT[] NOT NULL -- outermost first
);

CREATE TABLE samples (
    flush_id     BIGINT   NOT NULL,
    kind         UTINYINT NOT NULL, -- callgraph.Kind
    stack_id     BIGINT   NOT NULL,
    state        VARCHAR  NOT NULL USING COMPRESSION dictionary,
    endpoint     VARCHAR  NOT NULL USING COMPRESSION dictionary,
    is_slow      BOOLEAN  NOT NULL,
    -- callgraph.Awaited: 0 and '' if nothing was.
    awaited_id    BIGINT  NOT NULL,
    awaited_state VARCHAR NOT NULL USING COMPRESSION dictionary,
    observations  BIGINT  NOT NULL,
    -- Nanoseconds in each of callgraph.Folds.
    ns0 BIGINT NOT NULL, ns1 BIGINT NOT NULL, ns2 BIGINT NOT NULL, ns3 BIGINT NOT NULL,
    ns4 BIGINT NOT NULL, ns5 BIGINT NOT NULL, ns6 BIGINT NOT NULL, ns7 BIGINT NOT NULL
);

CREATE TABLE waits (
    measurement_id BIGINT  NOT NULL,
    flush_id       BIGINT  NOT NULL,
    stack_id       BIGINT  NOT NULL,
    state          VARCHAR NOT NULL USING COMPRESSION dictionary,
    goroutines     BIGINT  NOT NULL,
    longest_ns     BIGINT  NOT NULL
);

-- histogram.go has the two forms of a histogram: a BLOB, and a pair of lists.
CREATE TABLE timings (
    timing_id       BIGINT    NOT NULL,
    measurement_id  BIGINT    NOT NULL,
    function_name   VARCHAR   NOT NULL USING COMPRESSION dictionary,
    from_time       TIMESTAMP NOT NULL,
    to_time         TIMESTAMP NOT NULL,
    measured_ns     BIGINT    NOT NULL,
    calls           BIGINT    NOT NULL,
    unfinished      BIGINT    NOT NULL,
    in_flight       BIGINT    NOT NULL,
    lost            BIGINT    NOT NULL,
    max_ns          BIGINT    NOT NULL,
    checked         BIGINT    NOT NULL,
    errors          BIGINT    NOT NULL,
    latency         BLOB      NOT NULL USING COMPRESSION uncompressed,
    p50_ns BIGINT, p95_ns BIGINT, p99_ns BIGINT,
    -- The lists are empty unless call sites were probed.
    latency_buckets BIGINT[]  NOT NULL,
    latency_calls   BIGINT[]  NOT NULL,
    time_buckets    BIGINT[]  NOT NULL,
    time_ns         BIGINT[]  NOT NULL
);

CREATE TABLE timed_callees (
    timing_id      BIGINT   NOT NULL,
    ordinal        INTEGER  NOT NULL,
    callee_name    VARCHAR  NOT NULL USING COMPRESSION dictionary,
    calls          BIGINT   NOT NULL,
    calls_within   BIGINT   NOT NULL,
    total_ns       BIGINT   NOT NULL,
    is_inlined     BOOLEAN  NOT NULL, -- then its time is completed from samples
    samples        BIGINT   NOT NULL,
    margin_ns      BIGINT   NOT NULL,
    time_buckets   BIGINT[] NOT NULL,
    time_ns        BIGINT[] NOT NULL
);

-- A function's slowest calls in a measurement. Whoever may read a service sees
-- these, so they hold no argument, result or error text.
CREATE TABLE slow_calls (
    measurement_id BIGINT    NOT NULL,
    function_name  VARCHAR   NOT NULL USING COMPRESSION dictionary,
    start_time     TIMESTAMP NOT NULL,
    duration_ns    BIGINT    NOT NULL,
    goroutine      UBIGINT   NOT NULL,
    error_type     VARCHAR   NOT NULL USING COMPRESSION dictionary,   -- empty if it returned none
    callers        VARCHAR   NOT NULL USING COMPRESSION uncompressed, -- a JSON list, innermost first
    callees        VARCHAR   NOT NULL USING COMPRESSION uncompressed  -- a JSON list, longest first
);

CREATE TABLE traffic (
    traffic_id     BIGINT    NOT NULL,
    measurement_id BIGINT    NOT NULL,
    from_time      TIMESTAMP NOT NULL,
    to_time        TIMESTAMP NOT NULL,
    measured_ns    BIGINT    NOT NULL,
    lost           BIGINT    NOT NULL
);

CREATE TABLE endpoint_traffic (
    traffic_id BIGINT  NOT NULL,
    endpoint   VARCHAR NOT NULL USING COMPRESSION dictionary,
    handler    VARCHAR NOT NULL USING COMPRESSION dictionary,
    calls      BIGINT  NOT NULL,
    errors     BIGINT  NOT NULL,
    in_flight  BIGINT  NOT NULL,
    total_ns   BIGINT  NOT NULL,
    max_ns     BIGINT  NOT NULL,
    statuses   VARCHAR NOT NULL USING COMPRESSION uncompressed, -- a JSON object
    panics     VARCHAR NOT NULL USING COMPRESSION dictionary,   -- a JSON list
    latency    BLOB    NOT NULL USING COMPRESSION uncompressed,
    p50_ns BIGINT, p95_ns BIGINT, p99_ns BIGINT,
    baseline_p95_ns BIGINT
);

-- A callgraph.Link. The two ends of a call are joined when they are read, so they
-- may arrive in any order.
CREATE TABLE links (
    measurement_id BIGINT    NOT NULL,
    link_id        BIGINT    NOT NULL,
    is_served      BOOLEAN   NOT NULL,
    end_time       TIMESTAMP NOT NULL,
    duration_ns    BIGINT    NOT NULL,
    bucket         BIGINT    NOT NULL, -- of the duration
    endpoint       VARCHAR   NOT NULL USING COMPRESSION dictionary,
    function_name  VARCHAR   NOT NULL USING COMPRESSION dictionary,
    failed         BOOLEAN   NOT NULL,
    weight         BIGINT    NOT NULL
);
