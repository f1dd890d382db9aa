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
