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

CREATE OR REPLACE MACRO ms_of(ns) AS ns / 1e6::DOUBLE;

CREATE OR REPLACE MACRO per_minute(calls, ns) AS calls * 6e10::DOUBLE / nullif(ns, 0);
