-- The macros and views, which are replaced after every migration.

-- FunctionID computes the same.
CREATE OR REPLACE MACRO function_id_of(service, name) AS
    left(sha256(strlen(service) || ':' || service || name), 16);

-- main.(*HTTPServer).payNow gives [main, http, server, pay, now].
CREATE OR REPLACE MACRO words_of(name) AS
    regexp_extract_all(lower(regexp_replace(
        regexp_replace(name, '(\p{Lu})(\p{Lu}\p{Ll})', '\1 \2', 'g'),
        '([\p{Ll}\p{N}])(\p{Lu})', '\1 \2', 'g')), '[\p{L}\p{N}]+');

-- The rank that callgraph.Histogram.Quantile looks for.
CREATE OR REPLACE MACRO nearest_rank(percent, total) AS
    greatest((percent * total + 99) // 100, 1);

CREATE OR REPLACE VIEW newest_builds AS
SELECT service_name, build_key, build_id, first_seen, last_seen
FROM service_builds JOIN builds USING (build_key)
QUALIFY row_number() OVER (PARTITION BY service_name ORDER BY build_id = 'spans', last_seen DESC, sequence DESC) = 1;

CREATE OR REPLACE VIEW functions AS
WITH discovered AS (
    SELECT service_name, function_name, min(first_seen) AS discovered_at
    FROM service_builds JOIN build_functions USING (build_key)
    GROUP BY ALL
)
SELECT function_id_of(service_name, function_name) AS function_id,
       service_name, function_name, package_name, file_path,
       nullif(line_number, 0) AS line_number,
       nullif(entry_offset, 0) AS "offset",
       words_of(function_name) AS name_tokens,
       words_of(file_path) AS file_tokens,
       flags & 1 <> 0 AS is_exported,
       flags & 2 <> 0 AS has_dwarf,
       discovered_at, last_seen, build_id
FROM newest_builds
JOIN build_functions USING (build_key)
JOIN discovered USING (service_name, function_name);

-- The measurements of each service's newest build, with the start of the window
-- that ends at that build's latest flush or timing. Store.Query sets its length.
CREATE OR REPLACE VIEW contribution_windows AS
WITH ends AS (
    SELECT measurement_id, max(to_time) AS latest
    FROM (SELECT measurement_id, to_time FROM flushes UNION ALL SELECT measurement_id, to_time FROM timings)
    GROUP BY ALL
)
SELECT service_name, measurement_id,
       max(latest) OVER (PARTITION BY service_name)
           - coalesce(getvariable('contribution_window')::INTERVAL, INTERVAL 1 HOUR) AS since
FROM measurements JOIN newest_builds USING (service_name, build_key) JOIN ends USING (measurement_id);

-- A row without a callee is the caller's own time. A stack's time is charged
-- only at the innermost occurrence of each function, so recursion counts once.
CREATE OR REPLACE VIEW sampled_calls AS
WITH stack_times AS (
    SELECT service_name, stack_id,
           sum(ns0 + ns1 + ns2 + ns3 + ns4 + ns5 + ns6 + ns7)::DOUBLE AS ns,
           sum(observations)::BIGINT AS observations,
           min(from_time) AS from_time, max(to_time) AS to_time
    FROM contribution_windows JOIN flushes USING (measurement_id) JOIN samples USING (flush_id)
    WHERE kind = 0 AND to_time >= since
    GROUP BY ALL
), names AS (
    -- One frame stands for each function, which keeps text out of the large steps.
    SELECT frame_id, function_name, min(frame_id) OVER (PARTITION BY function_name) AS name_id FROM frames
), levels AS (
    SELECT stack_id, unnest(frame_ids) AS frame_id, unnest(frame_ids[2:]) AS next_id,
           generate_subscripts(frame_ids, 1) AS depth
    FROM stacks SEMI JOIN stack_times USING (stack_id)
), steps AS (
    SELECT stack_id, a.name_id AS caller, b.name_id AS callee,
           depth = max(depth) OVER (PARTITION BY stack_id, a.name_id) AS innermost
    FROM levels l JOIN names a USING (frame_id) LEFT JOIN names b ON b.frame_id = l.next_id
    WHERE a.function_name <> '[cut]'
), edges AS (
    SELECT service_name, caller, callee,
           sum(ns) FILTER (innermost) AS ns, sum(observations) FILTER (innermost) AS observations,
           min(from_time) AS observed_at, max(to_time) AS last_updated
    FROM steps JOIN stack_times USING (stack_id)
    GROUP BY ALL
)
SELECT service_name, a.function_name AS caller_name, b.function_name AS callee_name,
       100 * ns / nullif(sum(ns) OVER (PARTITION BY service_name, caller), 0) AS contribution_pct,
       ns / 1e6 AS wall_ms, observations::BIGINT AS samples, observed_at, last_updated
FROM edges JOIN frames a ON a.frame_id = caller LEFT JOIN frames b ON b.frame_id = callee;

CREATE OR REPLACE VIEW timed_calls AS
WITH recent AS (
    SELECT service_name, t.*
    FROM contribution_windows JOIN timings t USING (measurement_id)
    WHERE to_time >= since
), latency AS (
    SELECT service_name, function_name, bucket,
           sum(n) OVER (PARTITION BY service_name, function_name ORDER BY bucket) AS reached,
           sum(n) OVER (PARTITION BY service_name, function_name) AS total
    FROM (SELECT service_name, function_name, unnest(latency_buckets) AS bucket, unnest(latency_calls) AS n FROM recent)
), tails AS (
    SELECT service_name, function_name, min(bucket) AS p95
    FROM latency WHERE reached >= nearest_rank(95, total)
    GROUP BY ALL
), callers AS (
    SELECT service_name, function_name, p95, sum(ns) AS ns, sum(ns) FILTER (bucket >= p95) AS tail_ns
    FROM (SELECT service_name, function_name, unnest(time_buckets) AS bucket, unnest(time_ns) AS ns FROM recent)
    LEFT JOIN tails USING (service_name, function_name)
    GROUP BY ALL HAVING sum(ns) > 0
), callees AS (
    SELECT service_name, function_name, callee_name, is_inlined, from_time, to_time,
           unnest(c.time_buckets) AS bucket, unnest(c.time_ns) AS ns
    FROM recent JOIN timed_callees c USING (timing_id)
)
SELECT service_name, function_name AS caller_name, callee_name,
       100 * sum(b.ns) / any_value(a.ns) AS contribution_pct,
       if(bool_or(is_inlined), NULL, 100 * sum(if(bucket >= p95, b.ns, 0)) / nullif(any_value(tail_ns), 0)) AS p95_contribution_pct,
       bool_or(is_inlined) AS is_inlined,
       min(from_time) AS observed_at, max(to_time) AS last_updated
FROM callers a JOIN callees b USING (service_name, function_name)
GROUP BY service_name, function_name, callee_name;

CREATE OR REPLACE VIEW static_calls AS
WITH edges AS (
    SELECT build_key, caller_key, callee_key, bit_or(1 << kind::INTEGER) AS kinds, bit_or(origin) AS origins,
           min(nullif(line_number, 0)) AS call_line, min(greatest(targets, 1)) AS targets
    FROM build_edges SEMI JOIN newest_builds USING (build_key)
    GROUP BY ALL
)
SELECT service_name, a.function_name AS caller_name, b.function_name AS callee_name,
       concat_ws(',', if(kinds & 2 <> 0, 'direct', NULL), if(kinds & 4 <> 0, 'inline', NULL),
                 if(kinds & 8 <> 0, 'interface', NULL), if(kinds & 16 <> 0, 'func value', NULL),
                 if(kinds & 32 <> 0, 'go', NULL), if(kinds & 64 <> 0, 'defer', NULL)) AS kind,
       CASE origins WHEN 1 THEN 'binary' WHEN 2 THEN 'source' WHEN 3 THEN 'both' END AS origin, call_line, targets,
       first_seen AS observed_at, last_seen AS last_updated
FROM newest_builds JOIN edges e USING (build_key)
JOIN build_functions a ON a.build_key = e.build_key AND a.function_key = caller_key
JOIN build_functions b ON b.build_key = e.build_key AND b.function_key = callee_key;

CREATE OR REPLACE VIEW call_graph AS
WITH measured AS (
    SELECT service_name, caller_name, callee_name,
           if(t.observed_at IS NULL OR is_inlined, 'sampled', 'timed') AS evidence,
           coalesce(t.contribution_pct, s.contribution_pct) AS contribution_pct, p95_contribution_pct,
           coalesce(t.observed_at, s.observed_at) AS observed_at,
           coalesce(t.last_updated, s.last_updated) AS last_updated
    FROM (FROM sampled_calls WHERE callee_name IS NOT NULL) s
    FULL JOIN timed_calls t USING (service_name, caller_name, callee_name)
)
SELECT function_id_of(service_name, caller_name) AS caller_id,
       function_id_of(service_name, callee_name) AS callee_id,
       CASE WHEN evidence IS NULL THEN 'static' WHEN kind IS NULL THEN 'dynamic' ELSE 'both' END AS call_type,
       contribution_pct AS avg_contribution_pct, p95_contribution_pct,
       coalesce(m.observed_at, s.observed_at) AS observed_at,
       coalesce(m.last_updated, s.last_updated) AS last_updated,
       service_name, caller_name, callee_name, coalesce(evidence, 'static') AS evidence, origin, kind, call_line, targets
FROM static_calls s FULL JOIN measured m USING (service_name, caller_name, callee_name);

CREATE OR REPLACE MACRO ms_of(ns) AS ns / 1e6::DOUBLE;

CREATE OR REPLACE MACRO per_minute(calls, ns) AS calls * 6e10::DOUBLE / nullif(ns, 0);

CREATE OR REPLACE VIEW function_metrics AS
SELECT function_id_of(service_name, function_name) AS function_id, t.to_time AS "timestamp",
       ms_of(p50_ns) AS p50_latency_ms, ms_of(p95_ns) AS p95_latency_ms, ms_of(p99_ns) AS p99_latency_ms,
       per_minute(calls, measured_ns) AS calls_per_minute,
       errors / nullif(checked, 0) AS error_rate,
       service_name, function_name, build_id, measurement_id, calls, t.from_time AS period_start, host
FROM timings t JOIN measurements USING (measurement_id) JOIN builds USING (build_key);

-- The periods in which probes saw requests.
CREATE OR REPLACE VIEW probed_periods AS
SELECT service_name, t.from_time, t.to_time
FROM traffic t JOIN measurements USING (measurement_id)
WHERE kind <> 'spans' AND traffic_id IN (SELECT traffic_id FROM endpoint_traffic WHERE calls > 0);

-- The periods of spans that overlap one of those. Of the probed periods that began
-- before one ended, it is enough to know how far they reach.
CREATE OR REPLACE VIEW counted_twice AS
SELECT traffic_id, s.to_time
FROM (SELECT service_name, t.* FROM traffic t JOIN measurements USING (measurement_id) WHERE kind = 'spans') s
ASOF JOIN (SELECT service_name, from_time, max(to_time) OVER (PARTITION BY service_name ORDER BY from_time) AS reach
           FROM probed_periods WHERE service_name IN (SELECT service_name FROM measurements WHERE kind = 'spans')) p
    ON s.service_name = p.service_name AND s.to_time > p.from_time
WHERE reach > s.from_time;

CREATE OR REPLACE VIEW endpoint_metrics AS
SELECT service_name, endpoint, t.to_time AS "timestamp",
       ms_of(p95_ns) AS p95_latency_ms, ms_of(baseline_p95_ns) AS baseline_p95_latency_ms,
       per_minute(calls, measured_ns) AS calls_per_minute,
       errors / nullif(calls, 0) AS error_rate,
       ms_of(p50_ns) AS p50_latency_ms, ms_of(p99_ns) AS p99_latency_ms,
       if(calls = 0, NULL, ms_of(max_ns)) AS max_latency_ms,
       calls, errors, statuses, nullif(handler, '') AS handler,
       if(kind = 'spans', NULL, build_id) AS build_id, measurement_id, t.from_time AS period_start,
       host, if(kind = 'spans', 'spans', 'probes') AS source
FROM endpoint_traffic JOIN traffic t USING (traffic_id) ANTI JOIN counted_twice USING (traffic_id)
JOIN measurements USING (measurement_id) JOIN builds USING (build_key);

-- Each call between services since a time, of which both ends are stored. An end
-- that was sent twice counts once. The callee's clock may be five minutes off.
CREATE OR REPLACE MACRO linked_calls(since) AS TABLE
WITH ends AS (
    SELECT DISTINCT ON (link_id, is_served) service_name, l.*
    FROM links l JOIN measurements USING (measurement_id)
    WHERE end_time >= since - INTERVAL 5 MINUTE
    ORDER BY duration_ns DESC
)
SELECT a.service_name AS caller_service, a.endpoint AS caller_endpoint, a.function_name AS caller_function,
       b.service_name AS callee_service, b.endpoint AS callee_endpoint, a.end_time, a.duration_ns, a.bucket,
       least(a.duration_ns, b.duration_ns) AS served_ns, b.failed, greatest(a.weight, b.weight) AS weight
FROM ends a JOIN ends b USING (link_id)
WHERE NOT a.is_served AND b.is_served AND a.service_name <> b.service_name AND a.end_time >= since;

-- An edge leaves this view when the window has passed since its last call.
CREATE OR REPLACE VIEW cross_service_calls AS
WITH ranked AS (
    SELECT *, sum(weight) OVER (edge ORDER BY duration_ns) AS reached, sum(weight) OVER edge AS total
    FROM linked_calls(make_timestamp(epoch_us(now())) - coalesce(getvariable('contribution_window')::INTERVAL, INTERVAL 1 HOUR))
    WINDOW edge AS (PARTITION BY caller_service, caller_function, callee_service, callee_endpoint)
)
SELECT caller_service, nullif(caller_function, '') AS caller_function, callee_service, nullif(callee_endpoint, '') AS callee_endpoint,
       ms_of(sum(weight::DOUBLE * duration_ns) / sum(weight)) AS avg_latency_ms,
       ms_of(min(duration_ns) FILTER (reached >= nearest_rank(95, total))) AS p95_latency_ms,
       count(*) AS matched_calls, max(end_time) AS last_seen
FROM ranked GROUP BY ALL;

CREATE OR REPLACE VIEW stack_samples AS
WITH named AS (
    -- list(... ORDER BY depth) would take over 10 KB for each stack.
    SELECT stack_id, list_transform(list_sort(list({depth: depth, name: function_name})), lambda step: step.name) AS stack
    FROM (SELECT stack_id, unnest(frame_ids) AS frame_id, generate_subscripts(frame_ids, 1) AS depth FROM stacks)
    JOIN frames USING (frame_id)
    GROUP BY ALL
)
SELECT service_name, build_id, measurement_id, f.to_time AS "timestamp",
       if(s.kind = 0, 'wall', 'cpu') AS kind, state, observations AS samples,
       (ns0 + ns1 + ns2 + ns3 + ns4 + ns5 + ns6 + ns7) / 1e6::DOUBLE AS time_ms,
       stack[-1] AS leaf, stack, nullif(endpoint, '') AS endpoint, host
FROM samples s JOIN flushes f USING (flush_id) JOIN measurements USING (measurement_id)
JOIN builds USING (build_key) JOIN named USING (stack_id);

CREATE OR REPLACE VIEW routes AS
SELECT service_name, nullif(method, '') AS method, pattern, framework,
       function_id_of(service_name, function_name) AS function_id, function_name
FROM newest_builds JOIN build_routes r USING (build_key)
JOIN build_functions f ON f.build_key = r.build_key AND function_key = handler_key;
