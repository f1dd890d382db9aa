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
), steps AS (
    -- The steps of a stack without recursion are all its frames.
    SELECT stack_id, unnest(list_transform(if(steps = [], range(1, depth + 1)::INTEGER[], steps),
        lambda step: {caller_key: frame_keys[abs(step)], callee_key: frame_keys[abs(step) + 1], innermost: step > 0}), recursive := true)
    FROM stacks
), sites AS (
    SELECT service_name, caller_key, callee_key,
           sum(ns) FILTER (innermost) AS ns, sum(observations) FILTER (innermost) AS observations,
           min(from_time) AS from_time, max(to_time) AS to_time
    FROM steps JOIN stack_times USING (stack_id)
    GROUP BY ALL
), edges AS (
    SELECT service_name, a.function_name AS caller_name, b.function_name AS callee_name,
           sum(ns) AS ns, sum(observations) AS observations, min(from_time) AS observed_at, max(to_time) AS last_updated
    FROM sites JOIN frames a ON a.frame_key = caller_key LEFT JOIN frames b ON b.frame_key = callee_key
    WHERE a.function_name <> '[cut]'
    GROUP BY ALL
)
SELECT service_name, caller_name, callee_name,
       100 * ns / nullif(sum(ns) OVER (PARTITION BY service_name, caller_name), 0) AS contribution_pct,
       ns / 1e6 AS wall_ms, observations::BIGINT AS samples, observed_at, last_updated
FROM edges;

CREATE OR REPLACE VIEW stack_samples AS
WITH lookup AS (
    -- Each frame's function, at the place of its key. A join would take a row for every
    -- frame of every stack.
    SELECT list(function_name ORDER BY frame_key) AS names
    FROM (SELECT unnest(range(1, max(frame_key) + 1)) AS frame_key FROM frames) LEFT JOIN frames USING (frame_key)
), keyed AS (
    -- The joins are kept in a query of their own. If the planner could mix lookup among
    -- them, it would copy that list for every sample.
    SELECT service_name, build_id, measurement_id, f.to_time AS "timestamp",
           if(s.kind = 0, 'wall', 'cpu') AS kind, state, observations AS samples,
           (ns0 + ns1 + ns2 + ns3 + ns4 + ns5 + ns6 + ns7) / 1e6::DOUBLE AS time_ms,
           frame_keys, nullif(endpoint, '') AS endpoint, host
    FROM samples s JOIN flushes f USING (flush_id) JOIN measurements USING (measurement_id)
    JOIN builds USING (build_key) JOIN stacks USING (stack_id)
)
SELECT service_name, build_id, measurement_id, "timestamp", kind, state, samples, time_ms,
       names[frame_keys[-1]] AS leaf, list_transform(frame_keys, lambda key: names[key]) AS stack, endpoint, host
FROM keyed CROSS JOIN lookup;
