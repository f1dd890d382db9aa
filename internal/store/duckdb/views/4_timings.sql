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
    SELECT service_name, function_name, callee_name, is_inlined, is_inlined OR samples > 0 AS is_sampled, from_time, to_time,
           unnest(c.time_buckets) AS bucket, unnest(c.time_ns) AS ns
    FROM recent JOIN timed_callees c USING (timing_id)
)
SELECT service_name, function_name AS caller_name, callee_name,
       100 * sum(b.ns) / any_value(a.ns) AS contribution_pct,
       if(bool_or(is_sampled), NULL, 100 * sum(if(bucket >= p95, b.ns, 0)) / nullif(any_value(tail_ns), 0)) AS p95_contribution_pct,
       bool_or(is_inlined) AS is_inlined, bool_or(is_sampled) AS is_sampled,
       min(from_time) AS observed_at, max(to_time) AS last_updated
FROM callers a JOIN callees b USING (service_name, function_name)
GROUP BY service_name, function_name, callee_name;

-- The calls of a timing that another measurement of the same process also timed. A watch
-- yields them to an attach or a trace, and of those the longer yields to the shorter.
CREATE OR REPLACE VIEW timed_twice AS
WITH spans AS (
    SELECT timing_id, host, pid, function_name, calls, kind = 'serve' AS is_watch,
           epoch_us(t.from_time) AS began, epoch_us(t.to_time) AS ended
    FROM timings t JOIN measurements USING (measurement_id)
), shared AS (
    SELECT a.timing_id, a.calls, a.ended - a.began AS length, b.calls / (b.ended - b.began) AS rate,
           greatest(least(a.ended, b.ended) - greatest(a.began, b.began, max(b.ended) OVER earlier), 0) AS common
    FROM spans a JOIN (FROM spans WHERE NOT is_watch AND ended > began) b USING (host, pid, function_name)
    WHERE a.began < b.ended AND b.began < a.ended
        AND (a.is_watch OR (a.ended - a.began, a.timing_id) > (b.ended - b.began, b.timing_id))
    WINDOW earlier AS (PARTITION BY a.timing_id ORDER BY b.began, b.timing_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT timing_id, if(sum(common) >= length, calls, least(round(sum(common * rate))::BIGINT, calls)) AS twice
FROM shared GROUP BY timing_id, calls, length;

CREATE OR REPLACE VIEW function_metrics AS
SELECT function_id_of(service_name, function_name) AS function_id, t.to_time AS "timestamp",
       ms_of(p50_ns) AS p50_latency_ms, ms_of(p95_ns) AS p95_latency_ms, ms_of(p99_ns) AS p99_latency_ms,
       per_minute(t.calls, measured_ns) AS calls_per_minute,
       errors / nullif(checked, 0) AS error_rate,
       service_name, function_name, build_id, measurement_id, calls - coalesce(twice, 0) AS calls, t.from_time AS period_start, host
FROM timings t LEFT JOIN timed_twice USING (timing_id) JOIN measurements USING (measurement_id) JOIN builds USING (build_key);
