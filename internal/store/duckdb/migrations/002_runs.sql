-- Measurements that one command began on several processes share a run_key.
ALTER TABLE measurements ADD COLUMN run_key VARCHAR DEFAULT '';
-- NULL if it is not known when the measured process started.
ALTER TABLE measurements ADD COLUMN process_started TIMESTAMP;
