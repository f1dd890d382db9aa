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
       per_minute(greatest(calls + surplus, 0), measured_ns) AS calls_per_minute,
       errors / nullif(calls - unseen, 0) AS error_rate,
       ms_of(p50_ns) AS p50_latency_ms, ms_of(p99_ns) AS p99_latency_ms,
       if(calls = 0, NULL, ms_of(max_ns)) AS max_latency_ms,
       calls, errors, statuses, nullif(handler, '') AS handler,
       if(kind = 'spans', NULL, build_id) AS build_id, measurement_id, t.from_time AS period_start,
       host, if(kind = 'spans', 'spans', 'probes') AS source,
       calls - unobserved AS observed_calls,
       if(unobserved = 0 AND variance = 0, NULL, per_minute(1.96 * sqrt(variance), measured_ns)) AS calls_per_minute_margin
FROM endpoint_traffic JOIN traffic t USING (traffic_id) ANTI JOIN counted_twice USING (traffic_id)
JOIN measurements USING (measurement_id) JOIN builds USING (build_key);
