-- The import paths of a build's own code, separated by spaces. It is empty until they
-- have been worked out from the build's functions.
ALTER TABLE builds ADD COLUMN own_code VARCHAR DEFAULT '';
