-- The fields of callgraph.Endpoint that make its counts estimates.
ALTER TABLE endpoint_traffic ADD COLUMN surplus    BIGINT DEFAULT 0;
ALTER TABLE endpoint_traffic ADD COLUMN unobserved BIGINT DEFAULT 0;
ALTER TABLE endpoint_traffic ADD COLUMN variance   BIGINT DEFAULT 0;
ALTER TABLE endpoint_traffic ADD COLUMN unseen     BIGINT DEFAULT 0; -- the calls with that status
