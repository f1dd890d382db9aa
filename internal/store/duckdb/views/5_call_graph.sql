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
           if(t.observed_at IS NULL OR is_sampled, 'sampled', 'timed') AS evidence,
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
