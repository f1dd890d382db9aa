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

CREATE OR REPLACE VIEW routes AS
SELECT service_name, nullif(method, '') AS method, pattern, framework,
       function_id_of(service_name, function_name) AS function_id, function_name
FROM newest_builds JOIN build_routes r USING (build_key)
JOIN build_functions f ON f.build_key = r.build_key AND function_key = handler_key;
